"""The viewer: one page, and the JSON documents that it draws, either served or exported."""

from niceeval.view.export import export
from niceeval.view.server import Server
from niceeval.view.site import Site

__all__ = ["Server", "Site", "export"]
