"""What `import` says on standard error."""

from collections import Counter
from collections.abc import Iterator

from autoscaler.cli.importing.inputs import Inputs
from autoscaler.cli.importing.translation import Translation
from autoscaler.policy.manifests import IMPORTED_KINDS


def report(inputs: Inputs, translations: list[Translation]) -> Iterator[str]:
    yield from map(str, inputs.problems)
    for to in translations:
        made = " and ".join(f"{each['kind']} {each['metadata']['name']}" for each in to.manifests)
        outcome = "NOT IMPORTED" if to.refusal is not None else f"became {made}" if made else "skipped"
        unfinished = ", UNFINISHED" if made and to.unfinished else ""
        yield f"{to.original.file}: {to.original}: {outcome}{unfinished}"
        notes = list(dict.fromkeys(to.notes if to.refusal is None else to.refusal.split("\n")))
        if made and to.dry_run:
            notes.insert(
                0, "THE POLICY IS A DRY RUN, and scales nothing; see to what follows, then remove dryRun"
            )
        yield from (f"  - {note}" for note in notes)
    if others := Counter(each.kind for each in inputs.objects if each.kind not in IMPORTED_KINDS):
        listed = ", ".join(f"{count} {kind}" for kind, count in sorted(others.items()))
        yield f"Other objects, not copied: {listed}"
    if needed := dict.fromkeys(line for to in translations for line in to.prerequisites):
        yield "Before you switch over:"
        yield from (f"  - {line}" for line in needed)
        yield "  - Try the queries: batch-autoscaler validate --prometheus-url URL FILE"
