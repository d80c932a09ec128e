- id: valhalla-gate
  name: Valhalla gate
  description: Block a commit that breaks a binding, a required chain or a rule
  entry: valhalla gate --staged
  args: [--base, HEAD]
  language: python
  pass_filenames: false
  always_run: true  # a deleted file matches no filter, and is the usual way to lose a binding
