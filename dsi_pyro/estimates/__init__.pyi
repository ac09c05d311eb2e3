from .alternatives import find_priors as find_priors
from .refitting import Sensitivity as Sensitivity
from .refitting import sensitivity as sensitivity
from .result import Prevalence as Prevalence
from .shares import prevalence as prevalence
from .sizes import SchemaSize as SchemaSize
from .sizes import schema_size as schema_size
