from __future__ import annotations

from pathlib import Path

import click

from aotc.cache.settings import open_store
from aotc.cli.messages import print_json
from aotc.cli.options import cache_dir_option, cache_size_option, json_option
from aotc.cli.output import say, show
from aotc.wording import byte_size


@click.command()
@click.argument("action", type=click.Choice(["show", "prune", "clear"]), default="show")
@cache_dir_option
@cache_size_option
@json_option
def cache(action: str, cache_dir: Path | None, cache_size: int | None, as_json: bool) -> None:
    """Show the cache, prune it to its size, or clear it."""
    store = open_store(cache_dir, cache_size)
    if action != "show":
        removed = store.prune(store.max_size if action == "prune" else 0)
        say(f"Removed {_entries(removed.entries)}, {byte_size(removed.size)}")
    usage = store.usage()
    if as_json:
        print_json({"folder": str(store.folder), **usage._asdict(), "max_size": store.max_size})
    else:
        sizes = f"{byte_size(usage.size)} of {byte_size(store.max_size)}"
        show(f"{store.folder}: {_entries(usage.entries)}, {sizes}")


def _entries(count: int) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'}"
