"""The arguments that many commands take."""

from typing import Annotated, TypeAlias

from cyclopts import Parameter

from hedgerow_services.files.options import Reading

AsJson: TypeAlias = Annotated[bool, Parameter(name="--json", help="Print one JSON document.")]
File: TypeAlias = Annotated[str, Parameter(allow_leading_hyphen=True)]
ReadingOptions: TypeAlias = Annotated[Reading | None, Parameter(name="*", group="Reading the rows")]
