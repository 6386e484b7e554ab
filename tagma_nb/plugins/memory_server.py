"""The MCP server that gives an agent its memories: `python -m tagma_nb.plugins.memory_server WORKDIR ID...`.

An agent can neither delete nor restore, and must read a text before it replaces it.
"""

import contextlib
import sys
from collections.abc import Iterator

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from ..spec.problems import TagmaError, listing
from ..store.memories import Memory

_EXCERPT = 500


def make_server(memories: dict[str, Memory]) -> MCPServer:
    server = MCPServer("tagma_memory", log_level="ERROR")

    @contextlib.contextmanager
    def opened(memory: str) -> Iterator[Memory]:
        if memory not in memories:
            raise ToolError(f"`memory` must be {listing(memories)}.")
        try:
            yield memories[memory]
        except KeyError as key:
            raise ToolError(f"there is no card {key}. `read_cover` lists the cards.") from None
        except TagmaError as error:
            raise ToolError(str(error)) from None

    @server.tool()
    def read_cover(memory: str) -> str:
        """Read a memory's cover page, and the keys of its cards."""
        with opened(memory) as store:
            return f"{store.cover or '(The cover is empty.)'}\n\nCards: {', '.join(store) or 'none'}"

    @server.tool()
    def replace_cover(memory: str, text: str) -> str:
        """Replace the whole cover page. Read it first."""
        with opened(memory) as store:
            if not store.has_read() and (unseen := store.cover):
                raise ToolError(f"nothing was written, since you have not read the cover. It says:\n{unseen}")
            store.cover = text
        return "The cover is replaced."

    @server.tool()
    def read_card(memory: str, key: str) -> str:
        """Read one card."""
        with opened(memory) as store:
            return store[key]

    @server.tool()
    def add_card(memory: str, key: str, text: str) -> str:
        """Add a card under a key that is not yet used."""
        with opened(memory) as store:
            store.add(key, text)
        return "The card is added."

    @server.tool()
    def update_card(memory: str, key: str, text: str) -> str:
        """Replace the whole text of a card that exists. Read it first."""
        with opened(memory) as store:
            if not store.has_read(key) or key not in store:
                raise ToolError(f"nothing was written, since you have not read the card. It says:\n{store[key]}")
            store[key] = text
        return "The card is updated."

    @server.tool()
    def search_cards(memory: str, words: str) -> str:
        """Find the cards that hold any of these words, and show how each begins."""
        with opened(memory) as store:  # Search a separate instance: an excerpt does not count as a read.
            return (
                "\n\n".join(
                    f"[{key}]\n{text[:_EXCERPT]}" for key, text in Memory(store.id, store.workdir).search(words).items()
                )
                or "No card matches."
            )

    return server


if __name__ == "__main__":
    make_server({each: Memory(each, sys.argv[1]) for each in sys.argv[2:]}).run()
