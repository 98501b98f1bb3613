"""Fails if a module imports from a layer above its own. docs/architecture.md describes the layers."""

import re
import sys
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "src"
# From the bottom up. A module belongs to the longest of these that its path starts with.
LAYERS = """types tuning backend backend::cpu backend::cuda::runtime backend::cuda::jit backend::cuda::gpu
    backend::cuda::ops formula linalg device dispatch::pieces dispatch::output dispatch::transfer dispatch::rollback
    dispatch dispatch::streaming dispatch::fused dispatch::temporaries dispatch::scatter dispatch::sorting
    dispatch::contraction array expr factor ext distributed""".split()
# These only assemble the layers beneath them.
ROOTS = ["lib", "backend::cuda::mod", "backend::cuda::diagnostics", "dispatch::mod"]


def layer(path: str) -> int:
    return LAYERS.index(max((name for name in LAYERS if f"{path}::".startswith(f"{name}::")), key=len))


def paths(code: str, root: str) -> list[str]:
    """Each path that starts with `root`, with one level of braces spread out."""
    found = re.findall(rf"\b{root}((?:\w+::)*)(\w+|\{{[^}}]*\}})", re.sub(r"//.*", "", code))
    return [prefix + name for prefix, names in found for name in re.findall(r"[\w:]+", names)]


def main() -> None:
    exports = paths((SOURCE / "lib.rs").read_text().split("pub mod")[0], "pub use ")
    exported = {path.split("::")[-1]: path for path in exports if "::" in path}
    faults = []
    for file in sorted(SOURCE.rglob("*.rs")):
        module = "::".join(file.relative_to(SOURCE).with_suffix("").parts)
        if module in ROOTS:
            continue
        code, siblings = file.read_text(), []
        if file.parent == SOURCE / "dispatch":
            siblings = [f"dispatch::{path}" for path in paths(code, "super::")]
        for path in paths(code, "crate::") + siblings:
            origin = exported.get(path.split("::")[0], path)
            if origin.split("::")[0] in LAYERS and layer(origin) > layer(module):
                faults.append(f"{module} imports {origin}")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
