"""Fetching a published file once, checked against its checksum."""

import hashlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from kgtutor.errors import KgtutorError
from kgtutor.paths import cache_folder, write_atomically


@dataclass(frozen=True)
class RemoteFile:
    url: str
    checksum: str  # "sha256:..." or, where only that is published, "git-blob:..."

    @property
    def mirror_path(self) -> str:
        return urlsplit(self.url).path.lstrip("/")

    @property
    def cached(self) -> Path:
        # The prefix keeps files apart, and `aux` alone is a reserved name on Windows.
        digest = self.checksum.partition(":")[2]
        return cache_folder() / "downloads" / f"{digest[:12]}-{self.url.rpartition('/')[2]}"

    def matches(self, content: bytes) -> bool:
        kind, _, digest = self.checksum.partition(":")
        if kind == "git-blob":
            return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == digest
        return hashlib.sha256(content).hexdigest() == digest

    def read(self) -> bytes:
        """The file's content: from the cache, or else from the mirror or its publisher."""
        if self.cached.is_file() and self.matches(content := self.cached.read_bytes()):
            return content
        mirror = os.environ.get("KGTUTOR_MIRROR", "").rstrip("/")
        source = f"{mirror}/{self.mirror_path}" if mirror else self.url
        try:
            remote = source.startswith(("http://", "https://"))
            content = download(source) if remote else Path(source).expanduser().read_bytes()
        except OSError as error:
            reason = error.strerror or type(error).__name__
            if (response := getattr(error, "response", None)) is not None:
                reason = f"HTTP {response.status_code} {response.reason}"
            raise self.failure(source, reason) from error
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(str(self.failure(source, "interrupted")))
            raise
        if not self.matches(content):
            raise self.failure(source, "its checksum is wrong, so it is damaged or incomplete")
        write_atomically(self.cached, content)
        return content

    def failure(self, source: str, reason: str) -> KgtutorError:
        return KgtutorError(
            f"Could not get {source} ({reason}). To go on offline, use the built-in graph 'world', "
            f"or set KGTUTOR_MIRROR to a folder or base URL that holds {self.mirror_path}."
        )


def download(url: str) -> bytes:
    import pooch  # only now: cached data loads on machines that lack it

    print(f"Downloading {url}", file=sys.stderr)
    with TemporaryDirectory() as scratch:
        target = Path(scratch, "download")
        pooch.HTTPDownloader(progressbar=True, timeout=30, chunk_size=1 << 16)(url, target, None)
        return target.read_bytes()
