"""`scripts/` and `docker/`. They depend on versions alone, so that `verify` can make them again with no source."""

from collections.abc import Iterator

from valhalla_audit.pack.manifest import Terms

_REPLAY = """\
#!/bin/sh
# {purpose}
# Run `valhalla verify` on this pack first.
set -eu

if [ $# -eq 0 ]; then
    echo "usage: $0 {usage}" >&2
    echo "Give it a command that runs the audited code, built from this source, best with -g. For example:" >&2
    echo "    $0 python example.py" >&2
    exit 2
fi
if ! command -v valhalla >/dev/null; then
    echo "error: valhalla is not on the PATH; docker/build_env.sh installs it" >&2
    exit 3
fi
pack=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
exec valhalla replay "$pack" {options}-- "$@"
"""

_BUILD_ENV = """\
#!/bin/sh
# Makes a virtual environment with the versions that made this pack. Needs no Docker.
set -eu

if [ $# -ne 2 ]; then
    echo "usage: $0 VALHALLA FOLDER" >&2
    echo "VALHALLA is the path of a wheel or checkout of Valhalla {version}, or its git+ URL." >&2
    exit 2
fi
case $1 in
    git+* | /*) valhalla=$1 ;;
    *) valhalla=$PWD/$1 ;;  # pip would look a bare name up in its index
esac

"${{PYTHON:-python3}}" -m venv "$2"
cat >"$2/pins.txt" <<'PINS'
{pins}
PINS
"$2/bin/python" -m pip install --quiet --disable-pip-version-check --constraint "$2/pins.txt" "$valhalla"
"$2/bin/valhalla" doctor
"""

_DOCKERFILE = """\
# In the pack's folder, with CHECKOUT standing for a checkout of Valhalla {version}:
#   docker build --build-context valhalla=CHECKOUT -t pack docker
#   docker run --rm -v "$PWD:/pack:ro" pack
# Add `--target builder` for the image that compiles the source and runs scripts/.

FROM scratch AS valhalla

FROM python:3.11-slim-bookworm AS builder
{builder_tools}
COPY --from=valhalla / /src/valhalla
COPY build_env.sh /src/
RUN sh /src/build_env.sh /src/valhalla /opt/valhalla
ENV PATH=/opt/valhalla/bin:$PATH

FROM python:3.11-slim-bookworm AS runtime
{runtime_tools}
COPY --from=builder /opt/valhalla /opt/valhalla
ENV VALHALLA_CACHE=/tmp/valhalla
USER 65534
ENTRYPOINT ["/opt/valhalla/bin/valhalla", "verify", "/pack"]
"""

_APT = """\
RUN apt-get update \\
    && apt-get install --yes --no-install-recommends \\
        {} \\
    && rm -rf /var/lib/apt/lists/*"""


def runnable_files(terms: Terms) -> Iterator[tuple[str, bytes]]:
    pins = {"valhalla-audit": terms.version, **dict(sorted(terms.libraries.items()))}
    texts = {
        "scripts/reproduce_call_chain.sh": _REPLAY.format(
            purpose="Runs COMMAND under gdb, and says which of the pack's functions and edges it reaches.",
            usage="COMMAND [ARGUMENT]...",
            options="",
        ),
        "scripts/verify_memory.sh": _REPLAY.format(
            purpose="Runs COMMAND under valgrind, and joins each lost block to its row of lifecycle.csv.",
            usage="COMMAND [ARGUMENT]... | VALGRIND.xml",
            options="--memory ",
        ),
        "docker/build_env.sh": _BUILD_ENV.format(
            version=terms.version, pins="\n".join(f"{name}=={version}" for name, version in pins.items())
        ),
        "docker/Dockerfile": _DOCKERFILE.format(
            version=terms.version,
            builder_tools=_APT.format("'g++=4:12.2.*' 'gdb=13.1-*' 'git=1:2.39.*' 'make=4.3-*' 'valgrind=1:3.19.*'"),
            runtime_tools=_APT.format("'git=1:2.39.*' 'openssh-client=1:9.2p1-*'"),
        ),
    }
    for path, text in texts.items():
        yield path, text.encode()
