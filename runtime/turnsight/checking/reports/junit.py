"""JUnit XML, with a test case for each finding and for each thing that was not judged."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from turnsight.checking.policy import Finding, Policy, Status
from turnsight.checking.reports import wording
from turnsight.checking.verdict import Level, Note, Verdict

_NOT_IN_XML = str.maketrans({"\ufffe": r"\ufffe", "\uffff": r"\uffff"})


def lines(verdict: Verdict) -> Iterator[str]:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="turnsight")
    properties = SubElement(suite, "properties")
    for label, words in wording.conditions(verdict.policy):
        SubElement(properties, "property", name=label, value=wording.inert(words))
    suite.extend([_finding(finding, verdict.policy) for finding in verdict.findings])
    suite.extend([_note(note) for note in verdict.notes if note.level is not Level.WARNING])
    SubElement(suite, "system-out").text = f"{wording.headline(verdict)}\n{wording.CAVEAT}"
    if warnings := [wording.inert(str(note)) for note in verdict.notes if note.level is Level.WARNING]:
        SubElement(suite, "system-err").text = "\n".join(warnings)
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    suite.attrib |= {total: str(len(suite.findall(f".//{tag}"))) for total, tag in tags.items()}
    indent(root)
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    # As ASCII, it is UTF-8 in whatever encoding standard output has.
    yield tostring(root, "unicode").translate(_NOT_IN_XML).encode("ascii", "xmlcharrefreplace").decode()


def _finding(finding: Finding, policy: Policy) -> Element:
    case = _case(f"{finding.score.source} {finding.score.id}")
    paragraph = "\n".join(wording.paragraph(finding, policy))
    if finding.status is Status.BREACH:
        message = wording.sentence(finding, policy)
        SubElement(case, "failure", message=message, type=",".join(finding.rules)).text = paragraph
        return case
    if finding.status is Status.WAIVED:
        SubElement(case, "skipped", message=wording.sentence(finding, policy))
    SubElement(case, "system-out").text = paragraph
    return case


def _note(note: Note) -> Element:
    case = _case(note.source or "transcripts")
    SubElement(case, "error" if note.level is Level.ERROR else "skipped", message=wording.inert(note.message))
    return case


def _case(name: str) -> Element:
    return Element("testcase", classname="turnsight", name=wording.inert(name))
