"""The systems that the command line knows, in the order of its help. Importing this registers their kinds."""

from dsi_pyro.downstream.acts import commands as acts
from dsi_pyro.downstream.intents import commands as intents
from dsi_pyro.downstream.knowledge import commands as knowledge
from dsi_pyro.downstream.persona import commands as persona
from dsi_pyro.downstream.responses import commands as responses
from dsi_pyro.downstream.rewriter import commands as rewriter
from dsi_pyro.downstream.schema_guided import commands as schema_guided
from dsi_pyro.downstream.space import commands as space
from dsi_pyro.downstream.sumbt import commands as sumbt
from dsi_pyro.downstream.tone import commands as tone

SYSTEMS = (
    sumbt.SYSTEM,
    schema_guided.SYSTEM,
    space.SYSTEM,
    intents.SYSTEM,
    acts.SYSTEM,
    responses.SYSTEM,
    knowledge.SYSTEM,
    persona.SYSTEM,
    rewriter.SYSTEM,
    tone.SYSTEM,
)
