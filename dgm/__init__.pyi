from . import graphs as graphs
from . import independence as independence
from . import networks as networks
from . import scores as scores
from .api import fit as fit
from .cluster.submit import submit as submit
from .data.sources import import_data as import_data
from .errors import DgmWarning as DgmWarning
from .errors import InputError as InputError
from .errors import RunError as RunError
from .evaluation.compare import compare as compare
from .evaluation.simulate import simulate as simulate
from .independence.partial import partial_correlation as partial_correlation
from .networks.files import read_network as read_network
from .networks.network import Network as Network
from .results.result import Result as Result
from .results.result import load as load

__version__: str
