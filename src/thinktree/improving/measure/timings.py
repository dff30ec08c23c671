"""Takes out of a check's output what differs between two runs of the same files, so that their prompts are equal."""

import re

_TIME = r"\d[\d.,]* ?(?:ms|s|seconds|min)\b"
_VARYING = [
    rf"(?:(?<=passed)|(?<=failed)|(?<=error)|(?<=errors)|(?<=skipped)|(?<=selected)|(?<=warning)|(?<=warnings)"
    rf"|(?<=tests ran)) in {_TIME}(?: \([\d:]+\))?(?==*$| =+$)",  # pytest
    rf"(?:(?<=\d test)|(?<=\d tests)|(?<=target\(s\))) in (?:\d+m )?{_TIME}$",  # unittest and Cargo
    rf"; finished in {_TIME}$|(?<=') \(\d+\)(?= panicked)",  # Cargo, with a thread's number
    rf",? Time elapsed: {_TIME}",  # Maven
    r" at 0x[0-9a-f]{6,}(?=>)",  # Python's objects
]
# Lines that end with a time: of Go, Jest, Vitest, Mocha and Node
_TIMED_LINE = re.compile(
    rf"(?m)^( *(?:--- \w+:|(?:ok|FAIL|PASS)\s|[✓✔√✕✖×✗❯﹣▶]|\d+ passing).*?)(?<!\s)[ \t]+\(?{_TIME}\)?$"
)
_CLOCK_LINE = re.compile(
    rf"(?m)^ *(?:(?:\[INFO\] )?(?:Time:|Duration|Total time:|Finished in) +{_TIME}"
    r"|(?:[#ℹ] )?duration_ms:? \d|Start at  \d|\[INFO\] Finished at: ).*\n?"
)
_PADDED = re.compile(r"(?m)^=+ (\d+ \w+(?:, \d+ \w+)*|no tests ran) =+$")  # the padding follows the time's length


def without_timings(output: str) -> str:
    """Only a runner's own go: a time in a test's message may be what the failure is about."""
    output = re.sub("|".join(_VARYING), "", output, flags=re.MULTILINE)
    output = _CLOCK_LINE.sub("", _TIMED_LINE.sub(r"\1", output))
    return _PADDED.sub(r"\1", output).strip()
