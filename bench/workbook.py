"""Writes rows as Excel does: one sheet, numbers as numbers, and text in a shared table."""
import re
import zipfile
from pathlib import Path
from string import ascii_uppercase
from typing import Iterable
from xml.sax.saxutils import escape

# Excel would round an ID number and drop a code's leading zero, so people keep those as text.
NUMBER = re.compile(r"(0|[1-9]\d{0,5})(\.\d+)?")
COLUMNS = [first + second for first in ["", *ascii_uppercase] for second in ascii_uppercase]
DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
SCHEMAS = "http://schemas.openxmlformats.org"
MAIN = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main"'
RELATIONS = f"{SCHEMAS}/officeDocument/2006/relationships"


def _relationships(*links: tuple[str, str]) -> str:
    return (f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">' + "".join(
        f'<Relationship Id="rId{number}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(links, 1)) + "</Relationships>")


def _content_types(*parts: tuple[str, str]) -> str:
    prefix = "application/vnd.openxmlformats"
    return (f'<Types xmlns="{SCHEMAS}/package/2006/content-types">'
            f'<Default Extension="rels" ContentType="{prefix}-package.relationships+xml"/>'
            + "".join(f'<Override PartName="/xl/{part}.xml" '
                      f'ContentType="{prefix}-officedocument.spreadsheetml.{kind}+xml"/>'
                      for part, kind in parts) + "</Types>")


FIXED_PARTS = {
    "[Content_Types].xml": _content_types(("workbook", "sheet.main"),
                                          ("worksheets/sheet1", "worksheet"),
                                          ("sharedStrings", "sharedStrings")),
    "_rels/.rels": _relationships(("officeDocument", "xl/workbook.xml")),
    "xl/_rels/workbook.xml.rels": _relationships(("worksheet", "worksheets/sheet1.xml"),
                                                 ("sharedStrings", "sharedStrings.xml")),
    "xl/workbook.xml": f'<workbook {MAIN} xmlns:r="{RELATIONS}"><sheets>'
                       '<sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>',
}


def write_workbook(path: Path, rows: Iterable[list[str]]) -> None:
    strings: dict[str, int] = {}
    endings: dict[str, str] = {}

    def ending(value: str) -> str:
        """A cell's XML from the end of its reference on."""
        if NUMBER.fullmatch(value):
            endings[value] = f'"><v>{value}</v></c>'
        else:
            endings[value] = f'" t="s"><v>{strings.setdefault(value, len(strings))}</v></c>'
        return endings[value]

    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as book:
        for name, xml in FIXED_PARTS.items():
            book.writestr(name, DECLARATION + xml)
        with book.open("xl/worksheets/sheet1.xml", "w") as sheet:
            sheet.write(f"{DECLARATION}<worksheet {MAIN}><sheetData>".encode())
            for number, row in enumerate(rows, 1):
                cells = "".join([f'<c r="{column}{number}{endings.get(value) or ending(value)}'
                                 for column, value in zip(COLUMNS, row) if value])
                sheet.write(f'<row r="{number}">{cells}</row>'.encode())
            sheet.write(b"</sheetData></worksheet>")
        book.writestr("xl/sharedStrings.xml", f"{DECLARATION}<sst {MAIN}>" + "".join(
            f"<si><t>{escape(text)}</t></si>" for text in strings) + "</sst>")
