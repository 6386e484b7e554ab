"""What a result was made from. Resume, rerun, the cache and gates all go by it."""

from msgspec import Struct

from ...store.objects import hash_bytes


class Fingerprint(Struct, omit_defaults=True, gc=False):
    key: str
    """The hash of the task's id and of `parts`."""
    parts: dict[str, str] = {}
    """The hash of each thing that is known before the task runs, under a label that reads on with "changed"."""
    seen: dict[str, str] = {}
    """The version of each file, variable or other resource that it read."""
    written: dict[str, str] = {}
    """The version in which it left each resource that it wrote."""
    inner: str = ""
    """The hash of the fingerprints of its items or inner tasks."""

    @property
    def digest(self) -> str:
        """What it stands for in the fingerprints of the tasks after it. What it changed itself is left out."""
        seen = sorted(pair for pair in self.seen.items() if pair[0] not in self.written) if self.seen else None
        if not (seen or self.inner):
            return self.key
        return hash_bytes(repr([self.key, seen or [], self.inner]).encode(errors="surrogatepass"))
