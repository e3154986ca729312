"""Driver for Java Quartz. The worker process is QuartzWorker.java."""

import os
from urllib.parse import urlsplit

from locations import CLASSES, JARS
from peer import Peer
from scenarios import main

LIBRARIES = ("quartz2", "postgresql", "c3p0", "HikariCP", "slf4j-api", "slf4j-simple")


class Quartz(Peer):
    """Quartz 2.3, JobStoreTX, clustered."""

    warmup = 3000

    @classmethod
    def command(cls, dsn: str, profile: str) -> list[str]:
        url = urlsplit(dsn)
        classpath = [str(JARS / f"{name}.jar") for name in LIBRARIES]
        return [
            *("java", "-Xmx512m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"),
            "-Dcom.mchange.v2.log.MLog=com.mchange.v2.log.FallbackMLog",
            "-Dcom.mchange.v2.log.FallbackMLog.DEFAULT_CUTOFF_LEVEL=WARNING",
            *("-cp", os.pathsep.join([*classpath, str(CLASSES)])),
            "QuartzWorker",
            f"jdbc:postgresql://{url.hostname}:{url.port or 5432}{url.path}",
            *(url.username or "postgres", url.password or "", profile),
        ]


if __name__ == "__main__":
    main(Quartz)
