"""The workloads, by the names that select them. Each docstring is a line of --help."""
from typing import Callable, Iterator

from ..lab import Lab
from ..results import Row
from . import analysis, cluster, county, fairness, imports, indexes, reads, routes, shards, writes

WORKLOADS: dict[str, Callable[[Lab], Iterator[Row]]] = {
    "import": imports.clean_csv,
    "size": imports.size,
    "import-gbk": imports.gbk,
    "import-xlsx": imports.workbook,
    "import-more": imports.into_full_store,
    "write": writes.singles,
    "batch": writes.batches,
    "ycsb-a": writes.mixed,
    "fhir": writes.fhir,
    "history": reads.history,
    "history-growth": reads.history_growth,
    "filter": reads.filtered_page,
    "name": reads.name_search,
    "national": analysis.national,
    "overdue": analysis.overdue,
    "group-by": analysis.group_by,
    "county": county.county,
    "index": indexes.builds_and_queries,
    "index-writes": indexes.write_cost,
    "simulations": shards.simulations,
    "skew": shards.skew,
    "aged-size": shards.aged_size,
    "codecs": shards.codecs,
    "sizes": routes.by_size,
    "shapes": routes.by_shape,
    "recovery": routes.recovery,
    "hogs": fairness.worst_cases,
    "hogs-everywhere": fairness.every_route,
    "cluster": cluster.sizes,
}
