"""A real PostgreSQL, with the user and the database that the recipe names."""

import subprocess

from autoscaler.sandbox import install
from tests.node.recipes.programs import POSTGRESQL

_NOT_AS_ROOT = ["/usr/bin/unshare", "--user", "--map-user=1000", "--map-group=1000"]  # It refuses to be.


class PostgresServer:
    """`postgres("SELECT 1")` returns the result as text."""

    def __init__(self, processes, host):
        self._programs, self._url = install(POSTGRESQL), f"postgres://worker:change-me@{host}:5432"
        data, password = processes.directory / "data", processes.directory / "password"
        password.write_text("change-me")
        login = ["--username=worker", f"--pwfile={password}", "--auth=scram-sha-256"]
        subprocess.run([*_NOT_AS_ROOT, self._programs / "initdb", *login, data], check=True)
        (data / "pg_hba.conf").write_text("host all all all scram-sha-256\n")
        server = [self._programs / "postgres", "-D", data, "-h", host, "-k", ""]
        (processes.directory / "postgres").symlink_to(_NOT_AS_ROOT[0])  # It is known by its program's name.
        processes.start(processes.directory / "postgres", [*_NOT_AS_ROOT[1:], *map(str, server)])
        processes.wait_until("postgres", lambda: self._run("CREATE DATABASE app", "postgres").returncode == 0)

    def __call__(self, statement):
        result = self._run(statement, "app")
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def _run(self, statement, database):
        client = [self._programs / "psql", "-qtA", f"{self._url}/{database}", "-c", statement]
        return subprocess.run(client, capture_output=True, text=True)
