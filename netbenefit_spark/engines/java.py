"""Whether this machine has a Java that Spark can use."""

import os
import re
import shutil
import subprocess

_OLDEST_JAVA = 17


def java_fault() -> str | None:
    """Return why Spark cannot start on this machine, if it cannot."""
    install = f"Install Java {_OLDEST_JAVA} or later, or point JAVA_HOME at it."
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(home, "bin") if home else None)
    if java is None:
        where = f"JAVA_HOME ({home}) holds no bin/java" if home else "there is no java on the PATH"
        return f"Spark needs Java, and {where}. {install}"
    said = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    version = re.search(r'version "(?:1\.)?(\d+)', said.stderr + said.stdout)
    if version is None:
        return f"Spark needs Java, and {java} does not run. {install}"
    if int(version[1]) < _OLDEST_JAVA:
        return f"{java} is Java {version[1]}, which is too old. {install}"
    return None
