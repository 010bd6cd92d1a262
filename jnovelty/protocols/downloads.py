"""The public data sets that can be fetched by name: TEXTOIR's files, as published tables use."""

import shutil
from pathlib import Path
from typing import NamedTuple

from jnovelty.core.errors import InputError
from jnovelty.runtime import files

ADDRESS = (
    "https://raw.githubusercontent.com/thuiar/TEXTOIR/82212b003c8703c3eb7c293afde7e924240f819f/data"
)


class PublicDataSet(NamedTuple):
    """Where a data set's files are, who made them, and on what terms they may be used."""

    remote: str  # its folder at the address
    credit: str
    terms: str
    checksums: dict[str, str]  # each file's SHA-256


DATA_SETS = {
    "banking77": PublicDataSet(
        "banking",
        "BANKING77, made and labelled by Casanueva et al. (PolyAI), 2020",
        "CC BY 4.0",
        {
            "train.tsv": "ed07418e59a34b76baad3dc697f3ede12139cd8f56e7a746fb38ab78d2b4d196",
            "dev.tsv": "b808b9f0b01574ca30d233fa690f43b8c44899a0ce1a737be66b06e1132802a7",
            "test.tsv": "684f0b9df082f50ae78243fd56b99d5c8f7debbbfb7086d6df9c5d08ced7d574",
        },
    ),
    "clinc150": PublicDataSet(
        "oos",
        "CLINC150, made and labelled by Larson et al., 2019",
        "CC BY 3.0",
        {
            "train.tsv": "118f91b1913102683ea3c6533b8cf9b7715a370c72916c6723fc113073db2724",
            "dev.tsv": "1521dc5f6257aecc8f49fbbeba9d84183b9971d93643474773acce1b5db94433",
            "test.tsv": "985b661390dde5b953d5a740a306cc17eeaaeebdcf2e52d1515e91e85d1904a3",
        },
    ),
    "stackoverflow": PublicDataSet(
        "stackoverflow",
        "StackOverflow titles, prepared by Xu et al., 2015, from a Kaggle release",
        "cite the makers and Kaggle",
        {
            "train.tsv": "b3e51761676a93b71bd4572c6f5789693a885d2ea001601c014fdf3f3d85800b",
            "dev.tsv": "5d254ef1e451ca1800002e9c8b6bcd5934346830f74a52f661c76d26ae84ede5",
            "test.tsv": "cb32a79f7aa316c67742d3df534a45775961446eda09627081baa06099095a74",
        },
    ),
}


def download(name: str, folder: Path, address: str = ADDRESS) -> None:
    """Fetch the files that `folder` lacks. Each appears only once its checksum is right."""
    import pooch  # `--help` loads this module, and must not wait for these

    from jnovelty.runtime.progress import log

    data_set = DATA_SETS[name]
    for file_name, checksum in data_set.checksums.items():
        path = folder / file_name
        if path.exists() and pooch.file_hash(path) != checksum:
            raise InputError(f"{path} is not {name}'s file. Remove it, or name another folder")

    pooch.get_logger().setLevel("WARNING")
    for file_name, checksum in data_set.checksums.items():
        path = folder / file_name
        if not path.exists():
            url = f"{address.rstrip('/')}/{data_set.remote}/{file_name}"
            log.info("fetching %s", url)
            _fetch(url, checksum, path)
    log.info(
        "%s; split by TEXTOIR (Zhang et al., 2021). Terms: %s.", data_set.credit, data_set.terms
    )


def _fetch(url: str, checksum: str, path: Path) -> None:
    """Download one file into a temporary folder, check it, and then put it in place."""
    import pooch

    with files.scratch() as scratch:
        try:
            fetched = pooch.retrieve(url, checksum, path.name, scratch)
        except (OSError, ValueError) as error:
            raise InputError(f"could not fetch {url} ({error})") from None
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(path) as draft:
            shutil.copyfile(fetched, draft)
