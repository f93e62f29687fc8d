"""The two published ways of scoring a plane map, as far as they differ."""

from dataclasses import dataclass

import numpy as np

from neuralplane.base.errors import NeuralPlaneError


@dataclass(frozen=True)
class Protocol:
    name: str
    even_sampling: bool  # thin the samples so that none are close together
    masked: bool  # keep the true faces between planes, and leave out samples at borders and in unseen space
    labels_from_surface: bool  # a true vertex takes the id of the nearest surface, not of the nearest sample
    clip_m: float
    correct_below_m: float
    reports_shifted_sc: bool


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(
            "neuralplane",
            even_sampling=True,
            masked=False,
            labels_from_surface=False,
            clip_m=np.inf,
            correct_below_m=0.05,
            reports_shifted_sc=True,
        ),
        Protocol(
            "airplanes",
            even_sampling=False,
            masked=True,
            labels_from_surface=True,
            clip_m=1.0,
            correct_below_m=float(np.nextafter(0.05, 1)),  # exactly 5 cm is still correct
            reports_shifted_sc=False,
        ),
    )
}


def protocol_named(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise NeuralPlaneError(f"there is no protocol '{name}'; choose {' or '.join(PROTOCOLS)}")
    return PROTOCOLS[name]
