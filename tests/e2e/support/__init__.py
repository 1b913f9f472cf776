"""What the end-to-end tests share; conftest.py offers it as fixtures."""
from .client import Client, Response
from .program import Program, Result
from .records import HOSPITAL, OTHER_HOSPITAL, PATIENT, csv_of, id_number, reading, visit, visits
from .server import Server
from .waiting import wait_until

__all__ = ["Client", "HOSPITAL", "OTHER_HOSPITAL", "PATIENT", "Program", "Response", "Result",
           "Server", "csv_of", "id_number", "reading", "visit", "visits", "wait_until"]
