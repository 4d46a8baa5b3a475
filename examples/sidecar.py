"""The `turnsight` command as a program that needs no Python, to ship inside an Electron or Tauri app.

pyinstaller --name turnsight --exclude-module readline examples/sidecar.py
dist/turnsight/turnsight serve
"""

import sys
from multiprocessing import freeze_support

from turnsight.cli import Exit, main, tell

if __name__ == "__main__":
    freeze_support()  # a frozen program starts its worker processes by running itself again
    try:
        main()
    except ModuleNotFoundError as error:  # training, export and `models pull` are left out
        tell(f"this needs {error.name}, which the frozen program does not hold")
        sys.exit(Exit.BAD_INPUT)
