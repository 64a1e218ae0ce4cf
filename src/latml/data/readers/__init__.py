"""Other tools' files as an ensemble.

files → entries (a module per format) → pieces → alignment → assembly → a Dataset or a store
"""

from latml.data.readers.importing import import_files, read
from latml.data.readers.layout import Layout

__all__ = ["Layout", "import_files", "read"]
