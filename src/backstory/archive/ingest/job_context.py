"""What the jobs of one sync share. It is loaded once, and its caches last from job to job."""

from pathlib import Path

from backstory.archive.model.repository_resolver import RepositoryResolver
from backstory.archive.model.settings import ArchiveSettings
from backstory.archive.storage.tombstones import Tombstones


class JobContext:
    def __init__(self, root: Path, settings: ArchiveSettings, resolver: RepositoryResolver) -> None:
        self.root, self.settings, self.resolver = root, settings, resolver
        self.tombstones = Tombstones(root)
