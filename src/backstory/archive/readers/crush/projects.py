"""Crush keeps a database in each project, and lists the projects in one file."""

import os

import msgspec

PROJECT_LIST_NAME = "projects.json"


class CrushProject(msgspec.Struct):
    path: str
    data_dir: str


class CrushProjectList(msgspec.Struct):
    projects: list[CrushProject] | None = None


def read_project_databases(home: str) -> dict[str, str]:
    """Return the project directory of each database path that the list in `home` names."""
    try:
        with open(os.path.join(home, PROJECT_LIST_NAME), encoding="utf-8-sig") as file:
            projects = msgspec.json.decode(file.read(), type=CrushProjectList).projects or []
    except OSError, ValueError:
        return {}
    return {os.path.join(project.path, project.data_dir, "crush.db"): project.path for project in projects}
