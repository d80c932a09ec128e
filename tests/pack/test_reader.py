import contextlib
import gzip
import io
import os
import random
import shutil
import stat
import tarfile
import zipfile

import pytest
from small_pack import small_pack

from valhalla_audit.model.errors import InputError
from valhalla_audit.pack import reader
from valhalla_audit.pack.reader import read_pack

LEAVING = ["../outside", "/etc/outside", "a/../../outside", "C:/outside", "a\\..\\outside", "a//b", "a/./b"]


def tar_of(file, *members):
    with tarfile.open(file, "w:gz") as archive:
        for name, fields in (("manifest.json", {}), *members):
            info = tarfile.TarInfo(name)
            for field, value in fields.items():
                setattr(info, field, value)
            archive.addfile(info, io.BytesIO(bytes(info.size)))
    return file


def zip_of(file, name, data=b"", mode=0, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("manifest.json", "")
        info = zipfile.ZipInfo(name)
        info.external_attr = mode << 16
        archive.writestr(info, data, method)
    return file


def refused(pack, cause):
    with pytest.raises(InputError, match=cause):
        read_pack(pack)


@pytest.mark.parametrize("name", LEAVING)
def test_a_path_that_leaves_an_archive_is_refused(tmp_path, name):
    refused(tar_of(tmp_path / "p.tar.gz", (name, {})), "could lead out")
    refused(zip_of(tmp_path / "p.zip", name), "could lead out")


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.CHRTYPE])
def test_a_link_or_device_in_a_tar_is_refused(tmp_path, kind):
    refused(tar_of(tmp_path / "p.tar.gz", ("x", {"type": kind, "linkname": "manifest.json"})), "a link or a special")


def test_a_link_in_a_zip_is_refused(tmp_path):
    refused(zip_of(tmp_path / "p.zip", "x", b"manifest.json", stat.S_IFLNK), "a link or a special")


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("README.md"), lambda p: p.symlink_to("..")])
def test_a_link_or_pipe_in_a_folder_is_refused(tmp_path, make):
    small_pack(tmp_path / "pack")
    make(tmp_path / "pack/x")
    refused(tmp_path / "pack", "a link or a special")


def test_a_name_held_twice_is_refused(tmp_path):
    refused(tar_of(tmp_path / "p.tar.gz", ("manifest.json", {})), "twice")


def test_a_pack_past_the_limits_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_BYTES", 10_000)
    monkeypatch.setattr(reader, "MAX_FILES", 3)
    refused(zip_of(tmp_path / "big.zip", "x", bytes(10_001)), "past the limit")
    refused(tar_of(tmp_path / "big.tar.gz", ("x", {"size": 10_001})), "past the limit")
    refused(tar_of(tmp_path / "many.tar.gz", *((name, {}) for name in "abc")), "past the limit")
    refused(tar_of(tmp_path / "header.tar.gz", ("x", {"pax_headers": {"note": "x" * 50_000}})), "past the size limit")
    refused(zip_of(tmp_path / "bzip.zip", "x", method=zipfile.ZIP_BZIP2), "within a limit")


def test_a_member_hidden_after_the_end_of_a_tar_is_refused(tmp_path):
    one = gzip.decompress(tar_of(tmp_path / "p.tar.gz").read_bytes())
    (tmp_path / "p.tar.gz").write_bytes(gzip.compress(one + one))
    refused(tmp_path / "p.tar.gz", "after its last member")


@pytest.mark.parametrize("form", ["zip", "gztar"])
@pytest.mark.parametrize(("root", "base"), [(".", "pack"), ("pack", ".")])
def test_a_folder_archived_by_hand_opens(tmp_path, form, root, base):
    small_pack(tmp_path / "pack")
    archive = shutil.make_archive(tmp_path / "sent", form, tmp_path / root, base)
    assert read_pack(tmp_path / archive) == read_pack(tmp_path / "pack")


def test_what_is_no_pack_is_named_as_such(tmp_path):
    (tmp_path / "text.zip").write_text("hello")
    refused(tmp_path / "absent", "there is no pack at")
    refused(tmp_path, "it has no manifest.json")
    refused(tmp_path / "text.zip", "not a folder, a .zip or a .tar.gz")


@pytest.mark.parametrize("name", ["pack.zip", "pack.tar.gz"])
def test_a_damaged_archive_is_refused_or_reads_the_same(tmp_path, name):
    small_pack(tmp_path / name)
    whole, files = (tmp_path / name).read_bytes(), read_pack(tmp_path / name)
    chance = random.Random(1)
    for _ in range(150):
        at = chance.choice([chance.randrange(len(whole)), chance.randrange(64), len(whole) - chance.randrange(1, 900)])
        flipped = whole[:at] + bytes([whole[at] ^ chance.randrange(1, 256)]) + whole[at + 1 :]
        (tmp_path / name).write_bytes(chance.choice([flipped, flipped, whole[:at]]))
        with contextlib.suppress(InputError):
            assert read_pack(tmp_path / name).items() <= files.items()
