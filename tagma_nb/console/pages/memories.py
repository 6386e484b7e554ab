"""Memories, to read and correct."""

from collections.abc import Iterator
from html import escape

from ...spec.problems import TagmaError, did_you_mean, plural
from ...store.masking import masker_of_process
from ...store.memories import Memory, stored_memories
from ...views.plain import one_line
from ..workspace import Workspace
from .base import ConsolePage, Fields, Part
from .markup import address_of, box, grid, heading, link, status, submit

_COVER = ""
_NEW_CARD = (
    '<form><input name="key" placeholder="Key" aria-label="Key of the new card" required>'
    '<textarea name="text" rows="2" placeholder="Text" aria-label="Text of the new card"></textarea>'
    f'<div class="tg-row">{submit("Add", "add")}</div></form>'
)


class MemoriesPage(ConsolePage):
    title, section = "Memories", "/memories"

    def parts(self) -> Iterator[Part]:
        mask, memories = masker_of_process(), [Memory(each, self.workdir) for each in stored_memories(self.workdir)]
        rows = [
            [link(each.id, address_of("memories", each.id)), f"{len(each):,}", escape(one_line(mask(each.cover), 120))]
            for each in memories
        ]
        yield Part("heading", heading("Memories", "Notes that outlive runs."))
        yield Part("memories", box("", grid(["Memory", "Cards", "Cover"], rows, "No memory is stored here.")))


class MemoryPage(ConsolePage):
    """It is read once. So nothing is replaced while somebody types, and `Memory` refuses to overwrite a newer text."""

    section = "/memories"

    def __init__(self, workspace: Workspace, memory_id: str) -> None:
        super().__init__(workspace)
        if memory_id not in (known := stored_memories(self.workdir)):
            raise TagmaError(f"No memory is called `{memory_id}`.{did_you_mean(memory_id, known)}")
        self._memory, self.title = Memory(memory_id, self.workdir), memory_id
        self._texts: dict[str, str | None] = {_COVER: self._memory.cover, **self._memory.cards()}
        """None for a card that has just been deleted."""
        self._done: dict[str, str] = {}
        self._writes: dict[str | None, int] = {}
        """By card. It is in a part's id, so that a write also resets the fields."""

    def parts(self) -> Iterator[Part]:
        mask, count = masker_of_process(), sum(text is not None for text in self._texts.values()) - 1
        reread = f"<form>{submit('Read again', 'read')}</form>"
        yield Part("heading", heading(self._memory.id, plural(count, "card"), reread))
        for key, text in self._texts.items():
            html = box(key or "Cover", _card_form(key, text and mask(text), self._done.get(key, "")))
            yield Part(f"card {self._writes.get(key, 0)} {key}", html, css_class="tg-note" + " tg-half" * bool(key))
        yield Part(f"new {self._writes.get(None, 0)}", box("A new card", _NEW_CARD), css_class="tg-note tg-half")

    def act(self, action: str, fields: Fields) -> str | None:
        memory, key, text = self._memory, str(fields.get("key", "")), str(fields.get("text", ""))
        match action:
            case "save" if key == _COVER:
                memory.cover = text
            case "save":
                memory[key] = text
            case "add":
                memory.add(key, text)
                self._writes[None] = self._writes.get(None, 0) + 1
            case "delete":
                if key in memory:
                    del memory[key]
            case "restore":
                memory.restore(key)
            case _:
                return self.address
        self._texts[key] = memory.get(key) if key else memory.cover
        self._done[key] = {"save": "Saved", "add": "Added", "delete": "Deleted", "restore": "Restored"}[action]
        self._writes[key] = self._writes.get(key, 0) + 1
        return None


def _card_form(key: str, text: str | None, done: str) -> str:
    field, buttons = "", submit("Bring it back", "restore")
    if text is not None:
        rows, label = min(max(text.count("\n") + 1 + len(text) // 80, 2), 16), escape(key or "Cover")
        # HTML drops a line break that follows the tag, so we give it one to drop.
        field = f'<textarea name="text" rows="{rows}" aria-label="{label}">\n{escape(text)}</textarea>'
        buttons = submit("Save", "save") + submit("Restore the last version", "restore")
        buttons += submit("Delete", "delete") if key else ""
    outcome = status("success", f"✓ {done}") if done else ""
    hidden = f'<input type="hidden" name="key" value="{escape(key)}">'
    return f'<form>{hidden}{field}<div class="tg-row">{buttons}<span role="status">{outcome}</span></div></form>'
