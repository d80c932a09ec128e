import pytest

from valhalla_audit.model.revision import Revision
from valhalla_audit.pack.links import Links, link_base

COMMIT = "c0ffee" * 6 + "abcd"


@pytest.mark.parametrize(
    ("remote", "base"),
    [
        ("https://github.com/acme/slab.git", "https://github.com/acme/slab"),
        ("git@github.com:acme/slab.git\n", "https://github.com/acme/slab"),
        ("git@github.com-work:acme/slab", "https://github.com/acme/slab"),
        ("ssh://git@ssh.github.com:443/acme/slab.git", "https://github.com/acme/slab"),
        ("ssh://git@gitlab.example.org:2222/acme/sub/slab.git/", "https://gitlab.example.org/acme/sub/slab"),
        ("https://gitlab.example.org:8443/acme/slab", "https://gitlab.example.org:8443/acme/slab"),
        ("git://Gitee.com/acme/slab.git", "https://gitee.com/acme/slab"),
        ("https://gitcode.com/acme/slab.git", "https://gitcode.com/acme/slab"),
        ("https://example.org/acme/slab.git", ""),
        ("/srv/git/github.com/acme/slab.git", ""),
        ("file://github.com/acme/slab", ""),
        ("C:\\work\\slab", ""),
        ("https://github.com/acme/../slab", ""),
        ("https://[github.com/acme/slab", ""),
        ("", ""),
    ],
)
def test_the_web_address_of_a_remote(remote, base):
    assert link_base(remote) == base


@pytest.mark.parametrize(
    "remote",
    [
        "https://SECRET@github.com/acme/slab.git",
        "https://oauth2:SECRET@gitlab.com/acme/slab.git",
        "https://me@example.org:SE@CRET@gitee.com/acme/slab.git",
        "https://github.me:12/SECRET@github.com/acme/slab.git",
        "https://github.com/acme/slab.git?token=SECRET#SECRET",
        "me:SECRET@github.com:acme/slab.git",
    ],
)
def test_no_credential_survives(remote):
    assert "cret" not in link_base(remote).lower()
    assert "cret" not in Links(remote, Revision(commit=COMMIT)).root.lower()


@pytest.mark.parametrize(
    ("host", "blob"), [("github.com", "blob"), ("gitlab.com", "-/blob"), ("gitee.com", "blob"), ("gitcode.com", "blob")]
)
def test_a_link_names_the_commit_and_the_line(host, blob):
    links = Links(f"https://{host}/acme/slab", Revision(commit=COMMIT, prefix="lib/"))
    assert links.to_line("a (1)#.cc", 7) == f"https://{host}/acme/slab/{blob}/{COMMIT}/lib/a%20%281%29%23.cc#L7"


def test_no_link_claims_a_commit_for_a_file_that_differs_from_it():
    links = Links("https://github.com/acme/slab", Revision(commit=COMMIT, differing=("edited.cc",)))
    assert links.to_line("edited.cc", 1) == ""


def test_no_link_without_a_commit_or_a_web_address():
    assert Links("https://github.com/acme/slab", Revision()).to_line("a.cc", 1) == ""
    assert Links("javascript://github.com/acme/slab", Revision(commit=COMMIT)).to_line("a.cc", 1) == ""
