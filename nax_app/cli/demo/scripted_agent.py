"""A scripted stand-in for an AI agent. It follows the same contract: prompt in, result out."""

import os
import re
import sys
from pathlib import Path

DIAGNOSIS = """\
`refund()` truncates to whole cents, so **19.99 comes back as 19.98**. Rounding mends it:

```diff
@@ -41,2 +41,2 @@ def refund(order):
-    cents = int(order.total * 100)
+    cents = round(order.total * 100)
     return gateway.refund(order.id, cents)
```"""

prompt = sys.stdin.read()
if os.environ["NAX_STEP_ID"] == "plan":
    print("1. **P0** Say in the README how to install the shop.\n2. **P1** Add a CONTRIBUTING.md.")
elif os.environ["NAX_STEP_ID"] == "diagnose":
    print(DIAGNOSIS)
elif " requested changes at " in prompt:
    latest = prompt.rpartition(" requested changes at ")[2]
    comments = re.findall(r"^(\S+):(\d+): (.*)$", latest, re.MULTILINE)
    text = Path("README.md").read_text()
    for path, line, comment in comments:
        print(f"The prompt says of {path}:{line}: {comment}", file=sys.stderr)
        if "Installation" in comment:
            text = text.replace("## Install\n", "## Installation\n")
        elif "Python" in comment:
            text = text.replace("Run `make install`", "With Python 3.11 or newer, run `make install`")
        else:
            text += f"\n<!-- To do at {path}:{line}: {comment} -->\n"
    Path("README.md").write_text(text)
    print(f"Revised the README. Comments on lines: {len(comments)}.")
else:
    decision = dict(re.findall(r"^(Selected option|Note): (.*)$", prompt, re.MULTILINE))
    print(f"The prompt says: {decision}", file=sys.stderr)
    with Path("README.md").open("a") as readme:
        readme.write("\n## Install\n\nRun `make install`.\n")
    if decision.get("Selected option") == "implement-all":
        Path("CONTRIBUTING.md").write_text("Open a pull request.\n")
    print(f"Carried out `{decision.get('Selected option')}`. Constraint: {decision.get('Note', 'none')}")
