"""Neo4j's settings and its JVM's flags, sized for the machine."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from graphrec.store.server.custom_settings import CustomSettings
from graphrec.store.server.ports import LOOPBACK, Ports

_CGROUP_LIMIT_FILES = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))

QUICK_START_FLAGS = ("-XX:TieredStopAtLevel=1",)
"""For a JVM that does under a minute's work, the optimizing compiler costs more processor time than it saves."""


@dataclass(frozen=True)
class MemoryLimits:
    """Neo4j's memory limits, in MiB. Actual usage grows only as the graph requires."""

    heap_mb: int
    page_cache_mb: int

    @classmethod
    def from_total_memory(cls, total_mb: int) -> Self:
        """Return 1/8 of `total_mb` for the heap and 1/4 for the page cache, which leaves most of it for training."""
        heap_mb = min(max(total_mb // 8, 512), 8192)
        page_cache_mb = min(max(total_mb // 4, 128), 32768)
        return cls(heap_mb, page_cache_mb)


def get_total_memory_mb(limit_files: tuple[Path, ...] = _CGROUP_LIMIT_FILES) -> int:
    """Return the machine's memory in MiB, or the cgroup limit in `limit_files` if that is lower."""
    limits = (file.read_text().strip() for file in limit_files if file.exists())
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())]) >> 20


def build_jvm_flags(heap_mb: int) -> list[str]:
    """Return the JVM flags for a maximum heap of `heap_mb` MiB."""
    return [
        f"-Xmx{heap_mb}m",
        "-XX:+UseParallelGC",  # Bulk writes take less processor time than under the default collector.
        "-XX:+ExitOnOutOfMemoryError",  # The next command restarts a dead server, but not a degraded one.
        *(["-XX:+UseTransparentHugePages"] if sys.platform == "linux" else []),
        "--add-opens=java.base/java.nio=ALL-UNNAMED",
        "--add-opens=java.base/java.io=ALL-UNNAMED",
        "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
        "--enable-native-access=ALL-UNNAMED",
        "-Dio.netty.tryReflectionSetAccessible=true",
        "-Dfile.encoding=UTF-8",
    ]


def render_neo4j_conf(ports: Ports, memory: MemoryLimits, custom: CustomSettings) -> str:
    """Return the text of `neo4j.conf`: graphrec's settings, except those that `custom` replaces, and then those."""
    values = custom.values
    for name, port in (("server.bolt.listen_address", ports.bolt), ("server.http.listen_address", ports.http)):
        values[name] = f"{custom.get_address(name)[0]}:{port}"
    host, port = custom.get_address("server.bolt.advertised_address")
    bolt_address = f"{host or values.get('server.default_advertised_address', LOOPBACK)}:{port or ports.bolt}"
    default_lines = _render_defaults(ports, memory, bolt_address).splitlines()
    lines = [line for line in default_lines if line.partition("=")[0] not in values]
    return "\n".join([*lines, "", *(f"{name}={value}" for name, value in values.items()), ""])


def _render_defaults(ports: Ports, memory: MemoryLimits, bolt_address: str) -> str:
    return f"""\
# Written by graphrec at each start: edits are lost. Put your own settings in custom.conf.
server.default_listen_address={LOOPBACK}
server.default_advertised_address={LOOPBACK}
server.bolt.advertised_address=:{ports.bolt}
server.http.advertised_address=:{ports.http}
server.memory.pagecache.size={memory.page_cache_mb}m

# Nothing leaves the machine. Without the policy, Browser asks outside hosts for scripts and fonts.
dbms.usage_report.enabled=false
server.fleet_discovery.enabled=false
dbms.fleet_manager.enabled=false
client.allow_telemetry=false
dbms.security.allow_csv_import_from_file_urls=false
dbms.security.http_static_content_security_policy_header=default-src 'self'; img-src 'self' data:; \
style-src 'self' 'unsafe-inline'; connect-src 'self' ws://{bolt_address}; frame-ancestors 'none'

# Transaction logs serve only recovery, as Community has no online backup.
db.tx_log.preallocate=false
db.tx_log.rotation.retention_policy=keep_none

# A frozen server or a stalled transaction is noticed in seconds, and shutdown has no quiet period.
server.bolt.connection_keep_alive=1s
server.bolt.connection_keep_alive_probes=2
db.transaction.monitor.check.interval=200ms
internal.dbms.bolt.netty_server_shutdown_quiet_period_duration=0s
"""
