"""Profiles, traces and generated code on the source lines they belong to.

``open``, ``Workspace`` and ``HotlensError`` are the whole public interface. Every module and
package below this one is private, and changes without notice.
"""

from hotlens._api import Workspace, open
from hotlens.model.problems import HotlensError

__all__ = ["HotlensError", "Workspace", "open"]
