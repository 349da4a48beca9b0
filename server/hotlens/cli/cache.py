"""``hotlens cache``."""

from pathlib import Path

import click

from hotlens.cli._console import print_json, print_lines
from hotlens.cli._request import json_option
from hotlens.index import cache as answers
from hotlens.index import pruning
from hotlens.index.folders import cache_folder, clear_folder, folder_size
from hotlens.index.store import Store
from hotlens.model.metrics import counted, format_value


@click.command()
@click.option("--clear", is_flag=True, help="Delete the cache, which is rebuilt as needed.")
@click.option("--prune", is_flag=True, help="Drop the store's entries whose recordings are gone.")
@click.option(
    "--clear-store",
    is_flag=True,
    help="Delete the store and the cache. Recordings whose binaries were rebuilt lose their lines.",
)
@json_option
def cache(clear: bool, prune: bool, clear_store: bool, as_json: bool) -> None:
    """Show or clear the cache and the store."""
    store = Store()
    if clear_store:
        clear_folder(store.folder)
    is_pruned = prune and pruning.prune(store.folder, 0, Path.cwd().resolve())
    # Cached answers quote the sources and the names that the store held.
    if clear or clear_store or is_pruned:
        clear_folder(cache_folder())
    cached, stored = folder_size(cache_folder()), folder_size(store.folder)
    entries = len(store.keys())
    if as_json:
        print_json(
            {
                "cache": {
                    "path": str(cache_folder()),
                    "bytes": cached,
                    "limit": answers.LIMIT_BYTES,
                },
                "store": {"path": str(store.folder), "bytes": stored, "recordings": entries},
            }
        )
    else:
        limit = format_value(answers.LIMIT_BYTES, "bytes")
        recordings = counted(entries, "recording")
        print_lines(
            [
                f"cache  {cache_folder()}: {format_value(cached, 'bytes')} of {limit}",
                f"store  {store.folder}: {format_value(stored, 'bytes')}, {recordings}",
            ]
        )
