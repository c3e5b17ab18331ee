"""Results as JUnit XML, which CI services display."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree


@dataclass(frozen=True)
class Result:
    name: str
    target: str
    seconds: float
    failure: str | None  # the kernel is wrong
    error: str | None  # it could not be checked


def junit_xml(results: Sequence[Result]) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name="convgen verify",
        tests=str(len(results)),
        failures=str(sum(result.failure is not None for result in results)),
        errors=str(sum(result.error is not None for result in results)),
        time=f"{sum(result.seconds for result in results):.3f}",
    )
    for result in results:
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=f"convgen.{result.target}",
            name=result.name,
            time=f"{result.seconds:.3f}",
        )
        for tag, text in (("failure", result.failure), ("error", result.error)):
            if text is not None:
                # XML can't hold control characters, even escaped.
                legal = "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
                ElementTree.SubElement(case, tag, message=legal.partition("\n")[0]).text = legal
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
