from dataclasses import replace
from itertools import pairwise, product
from random import Random

import pyro
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from dsi_pyro.core.batch import Batch
from dsi_pyro.models.priors import Count, Dirichlet
from dsi_pyro.models.state.topic_start import TopicSearch, find_topics
from dsi_pyro.models.state.topics import TopicChain, TopicPriors

WORDS = 130
DIALOGUES = [[([1, 2], [3]), ([], [4, 5]), ([6], [])], [([2], [1, 7])], [([7, 3], []), ([5], [2])]]
ANY = Count(1, 30)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def batch_of(dialogues):
    """Each dialogue is a list of turns, and each turn the user's words and the reply's."""
    owner = torch.tensor([i for i, turns in enumerate(dialogues) for _ in turns])
    turns = [turn for dialogue in dialogues for turn in dialogue]

    def side(speaker):
        said = [(t, word) for t, turn in enumerate(turns) for word in turn[speaker]]
        word_turn, word = torch.tensor(said, dtype=torch.long).view(-1, 2).T.contiguous()
        return Batch(len(dialogues), len(dialogues), owner, owner[:0], word_turn=word_turn, word=word)

    return replace(side(0), reply=side(1))


@pytest.fixture
def chain():
    chain = TopicChain(3, 8, TopicPriors(acts=2))
    for site in chain.sites:
        site.loc.data.normal_()
    return chain.requires_grad_(False)


def story_probability(chain, turns, path):
    def message(speaker, words, topic):
        share, of_acts = chain.topic_share, chain.act_words.value[speaker]
        mixed = share * chain.topic_words.value[topic] + (1 - share) * of_acts
        return chain.acts.value[speaker] @ mixed[:, words].prod(1)

    probability = chain.initial.value[path[0]]
    for before, after in pairwise(path):
        probability = probability * chain.transitions.value[before, after]
    for (user, reply), topic in zip(turns, path, strict=True):
        probability = probability * message(0, user, topic) * message(1, reply, topic)
    return probability


def test_the_likelihood_and_the_smoothed_topics_are_sums_over_the_storys_paths(chain):
    turns, batch = DIALOGUES[0], batch_of(DIALOGUES)
    paths = product(range(3), repeat=3)
    joint = torch.stack([story_probability(chain, turns, path) for path in paths]).view(3, 3, 3)
    torch.testing.assert_close(chain.log_likelihood(batch)[0], joint.sum().log())
    torch.testing.assert_close(chain.smoothed(batch)[1], joint.sum((0, 2)) / joint.sum())


def test_filtering_is_smoothing_of_the_dialogue_up_to_the_users_message(chain):
    turns = DIALOGUES[0]
    for t, row in enumerate(chain.filtered(batch_of([turns]))):
        so_far = [*turns[:t], (turns[t][0], [])]
        torch.testing.assert_close(row, chain.smoothed(batch_of([so_far]))[-1])


def test_steps_equal_filtering(chain):
    rows = []
    for turns in DIALOGUES:
        row, before = None, [1]
        for user, reply in turns:
            row, before = chain.step(row, before, user), reply
            rows.append(row)
    torch.testing.assert_close(torch.stack(rows), chain.filtered(batch_of(DIALOGUES)))


def test_counts_account_for_every_dialogue_turn_and_word(chain):
    batch = batch_of(DIALOGUES)
    counts = chain.counts(batch)
    by_word = counts["topic_words"].sum(0) + counts["topic_act_words"].sum((0, 1))
    torch.testing.assert_close(by_word, torch.tensor([0.0, 2, 3, 2, 1, 2, 1, 2]))
    torch.testing.assert_close(counts["topic_initial"], chain.smoothed(batch)[[0, 3, 4]].sum(0))
    torch.testing.assert_close(counts["topic_acts"].sum(1), torch.tensor([6.0, 6.0]))
    assert float(counts["topic_transitions"].sum()) == pytest.approx(3)


def test_the_story_scales_a_mini_batchs_words_and_not_the_globals(chain):
    batch = batch_of(DIALOGUES).drawn_from(12)
    story = pyro.condition(chain, {site.name: site.value for site in chain.sites})
    prior = sum(site.prior().log_prob(site.value) for site in chain.sites)
    joint = pyro.poutine.trace(story).get_trace(batch).log_prob_sum()
    assert float(joint - prior) == pytest.approx(4 * float(chain.log_likelihood(batch).sum()), abs=0.01)


def test_the_start_keeps_the_topics_order_even_if_the_words_are_then_fixed():
    batch, topic = corpus(topics=2)
    chain = TopicChain(2, WORDS, TopicPriors(words=Dirichlet(0.02, mode="fixed")))
    chain.start(batch, torch.eye(2)[1 - topic])
    assert (chain.filtered(batch).argmax(-1) == 1 - topic).float().mean() > 0.95


def corpus(topics, switching=0.0, values=0, phases=False, dialogues=300):
    """Topic d has the words from 20 d. Greetings and thanks are from 100, and values from 110."""
    random, made, truth = Random(0), [], []
    for _ in range(dialogues):
        topic = random.choices(range(topics), range(topics + 1, 1, -1))[0]
        value, turns = [110 + random.randrange(values)] if values else [], []
        for t in range(6):
            if random.random() < switching:
                topic = random.randrange(topics)
            own = range(20 * topic, 20 * topic + 20)
            own = (own[:10] if t < 3 else own[10:]) if phases else own
            turns.append([[*random.sample(own, 3), random.randrange(100, 110), *value] for _ in range(2)])
            truth.append(topic)
        made.append(turns)
    return batch_of(made), torch.tensor(truth)


@pytest.mark.parametrize(
    "kind",
    [
        {"topics": 1, "values": 4},
        {"topics": 1, "phases": True},
        {"topics": 3, "values": 4, "phases": True},
        {"topics": 4, "switching": 0.2},
    ],
    ids=str,
)
def test_topics_are_found_and_values_and_phases_are_none(kind):
    batch, topic = corpus(**kind)
    posterior = find_topics(batch, WORDS, ANY)
    assert posterior.shape == (batch.turns, kind["topics"])
    assert adjusted_rand_score(topic, posterior.argmax(-1)) > 0.95
    assert (posterior.sum(0).diff() <= 0).all()


def test_topics_are_found_with_no_agent():
    batch, topic = corpus(topics=3)
    posterior = find_topics(replace(batch, reply=None), WORDS, ANY)
    assert adjusted_rand_score(topic, posterior.argmax(-1)) > 0.95


def test_simulated_topics_are_recovered():
    batch, topic = corpus(topics=3)
    chain = TopicChain(3, WORDS)
    chain.start(batch, torch.eye(3)[topic])
    drawn, simulated = chain.simulate(batch.unobserved())
    assert simulated.reply.word.shape == batch.reply.word.shape
    posterior = find_topics(simulated, WORDS, ANY)
    assert posterior.shape[1] == 3
    assert adjusted_rand_score(drawn, posterior.argmax(-1)) > 0.85


@pytest.mark.parametrize(("count", "found"), [(Count(1, 1), 1), (Count(1, 2), 2), (Count(5, 8), 5)])
def test_the_bounds_overrule_the_data(count, found):
    assert find_topics(corpus(topics=3, dialogues=100)[0], WORDS, count).shape[1] == found


def test_the_prior_moves_the_number_of_topics():
    batch, _ = corpus(topics=3, values=4, dialogues=100)
    fewer, usual, more = (
        find_topics(batch, WORDS, ANY, TopicSearch(log_prior=log_prior)).shape[1]
        for log_prior in (-100, -1, 5)
    )
    assert fewer < usual == 3 < more


@pytest.mark.parametrize(
    "dialogues", [[[([], [])]], [[([1], [])]], [[([1, 2], [3])], [([4], [5])]], DIALOGUES], ids=str
)
def test_a_corpus_with_next_to_nothing_has_as_few_topics_as_it_may(dialogues):
    batch = batch_of(dialogues)
    for least in 1, 2:
        posterior = find_topics(batch, 8, Count(least, 30))
        assert posterior.shape[1] == least
        torch.testing.assert_close(posterior.sum(1), torch.ones(batch.turns))
        chain = TopicChain(least, 8)
        chain.start(batch, posterior)
        assert chain.filtered(batch).isfinite().all()
