"""`numpy.random` on the device. A value depends only on the seed and on how many were drawn before it."""

# NumPy's bit generators serve as seeds, so that `Generator(PCG64(1))` works.
from numpy.random import MT19937, PCG64, PCG64DXSM, SFC64, Philox, SeedSequence

from clarray._core.support.help_texts import link as _link
from clarray.random._generator import Generator, default_rng
from clarray.random._legacy import SHARED as _shared
from clarray.random._legacy import RandomState, get_state, seed, set_state

__all__ = [
    "MT19937", "PCG64", "PCG64DXSM", "SFC64", "Generator", "Philox", "RandomState", "SeedSequence", "beta", "binomial",
    "bytes", "chisquare", "choice", "default_rng", "dirichlet", "exponential", "f", "gamma", "geometric", "get_state",
    "gumbel", "hypergeometric", "laplace", "logistic", "lognormal", "logseries", "multinomial", "multivariate_normal",
    "negative_binomial", "noncentral_chisquare", "noncentral_f", "normal", "pareto", "permutation", "poisson", "power",
    "rand", "randint", "randn", "random", "random_sample", "ranf", "rayleigh", "sample", "seed", "set_state", "shuffle",
    "standard_cauchy", "standard_exponential", "standard_gamma", "standard_normal", "standard_t", "triangular",
    "uniform", "vonmises", "wald", "weibull", "zipf",
]  # fmt: skip

beta = _shared.beta
binomial = _shared.binomial
bytes = _shared.bytes
chisquare = _shared.chisquare
choice = _shared.choice
dirichlet = _shared.dirichlet
exponential = _shared.exponential
f = _shared.f
gamma = _shared.gamma
geometric = _shared.geometric
gumbel = _shared.gumbel
hypergeometric = _shared.hypergeometric
laplace = _shared.laplace
logistic = _shared.logistic
lognormal = _shared.lognormal
logseries = _shared.logseries
multinomial = _shared.multinomial
multivariate_normal = _shared.multivariate_normal
negative_binomial = _shared.negative_binomial
noncentral_chisquare = _shared.noncentral_chisquare
noncentral_f = _shared.noncentral_f
normal = _shared.normal
pareto = _shared.pareto
permutation = _shared.permutation
poisson = _shared.poisson
power = _shared.power
rand = _shared.rand
randint = _shared.randint
randn = _shared.randn
random = _shared.random
random_sample = ranf = sample = _shared.random_sample
rayleigh = _shared.rayleigh
shuffle = _shared.shuffle
standard_cauchy = _shared.standard_cauchy
standard_exponential = _shared.standard_exponential
standard_gamma = _shared.standard_gamma
standard_normal = _shared.standard_normal
standard_t = _shared.standard_t
triangular = _shared.triangular
uniform = _shared.uniform
vonmises = _shared.vonmises
wald = _shared.wald
weibull = _shared.weibull
zipf = _shared.zipf

_OWN_STREAM = "A seed gives other values than in NumPy."
_link({name: getattr(Generator, name) for name in dir(Generator)}, "numpy.random.Generator", note=_OWN_STREAM)
_link(globals(), "numpy.random", note=_OWN_STREAM)
_link(vars(RandomState), "numpy.random.RandomState", note=_OWN_STREAM)
