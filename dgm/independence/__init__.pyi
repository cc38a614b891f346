from .choice import ci_test as ci_test
from .functions import Oracle as Oracle
from .tester import Outcome as Outcome
