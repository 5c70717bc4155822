import subprocess
import sys

_REPORT = """
import sys
from mccmon.decode.decoder import warm_up
warm_up()
for name, module in list(sys.modules.items()):
    for kernel in vars(module).values() if name.startswith("mccmon.decode.") else ():
        if getattr(kernel, "targetoptions", {}).get("nogil") and len(kernel.signatures) != 1:
            print(kernel.__name__)
print(*{"pyarrow", "fastavro", "httpx", "dateutil", "google.protobuf"} & sys.modules.keys())
"""


def test_warming_up_compiles_each_kernel_once_and_loads_no_other_format():
    report = subprocess.run([sys.executable, "-c", _REPORT], capture_output=True, text=True, check=True)
    assert report.stdout.split() == ["_spans"]  # Only a preview lists all headers.
