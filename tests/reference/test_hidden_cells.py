import numpy as np

from tests.streams import batch, parcels
from whydrift.reference.fit import Material, learn_reference
from whydrift.settings.monitor import MonitorSettings
from whydrift.windows.sample import Sample


def test_a_number_that_only_partly_hidden_rows_have_is_learned_from_them():
    frame, early = parcels(2000), np.arange(2000) < 800
    frame.loc[~early, "hours"] = np.nan
    material = Material(
        Sample.of(batch(frame)).placed(0, 1 / 500), 2000, 500, hidden={"tip": early}
    )
    space = learn_reference(material, MonitorSettings()).space
    assert space.scaling.centre[space.schema.numeric.index("hours")] in set(frame.hours[early])
