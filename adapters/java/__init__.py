"""The formats in which Java Quartz stores job data and calendars. Needs the `java` extra."""

from ...domain.errors import Unsupported

try:
    from .job_data import decode_job_data, encode_job_data
except ModuleNotFoundError as error:
    if error.name not in ("javaobj", "javaproperties"):
        raise
    raise Unsupported(
        "Data that Java Quartz stores needs the java extra: pip install 'quartzite[java]'"
    ) from error

from .calendars import decode_calendar
from .values import Opaque
from .writer import Long

__all__ = ["Long", "Opaque", "decode_calendar", "decode_job_data", "encode_job_data"]
