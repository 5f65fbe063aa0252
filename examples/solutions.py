"""Solutions to write-a-drafter.ipynb, for whoever teaches. solve.py puts each into the cell whose id it names."""

# ruff: noqa: E402, F821


# %% accept
def accept(drafts, choices):
    committed = []
    for draft, choice in zip([*drafts, None], choices, strict=True):
        committed.append(choice)
        if draft != choice:
            break
    return committed


# %% rejection-rule
def rejection_rule(draft, model_probs, draft_probs, rng):
    if rng.random() < model_probs[draft] / draft_probs[draft]:
        return draft
    residual = np.maximum(model_probs - draft_probs, 0)
    return rng.choice(len(residual), p=residual / residual.sum())


# %% from-text
from collections import Counter, defaultdict

LENGTHS = (4, 3, 2, 1)


def followers_in(texts):
    """For each run of tokens, how often each token came next. A text is its token ids, and where to start counting."""
    followers = defaultdict(Counter)
    for token_ids, start in texts:
        for end in range(start, len(token_ids)):
            for length in LENGTHS:
                if length <= end:
                    followers[tuple(token_ids[end - length : end])][token_ids[end]] += 1
    return followers


in_answers = followers_in((prompt + answer, len(prompt)) for prompt, answer in texts)


def from_text(token_ids, count):
    """Go by the longest ending that has been seen: in this text if it is there, and else in the model's answers."""
    in_this_text, guesses = followers_in([(token_ids, 1)]), []
    while len(guesses) < count:
        endings = [tuple((token_ids + guesses)[-length:]) for length in LENGTHS]
        seen = [table[ending] for ending in endings for table in (in_this_text, in_answers) if ending in table]
        if not seen:
            break
        guesses.append(seen[0].most_common(1)[0][0])
    return guesses


# %% train-head
torch.manual_seed(0)
network = nn.Sequential(nn.Linear(2 * WIDTH, 512), nn.GELU(), nn.Linear(512, WIDTH))


def step(state, token):
    """From a state and the token that it chose, guess the next state."""
    return network(torch.cat([state, embedding[token]], dim=-1))


num_steps = 6 * len(tokens) // 256
optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3, weight_decay=0.1)
schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, num_steps)
for _ in range(num_steps):
    rows = torch.randint(len(tokens) - 1, (256,))
    guessed, real = step(states[rows], tokens[rows]), states[rows + 1]  # [256, width]
    loss = F.mse_loss(guessed, real) + 0.05 * F.cross_entropy(logits_of(guessed), logits_of(real).softmax(-1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()


# %% my-head
@torch.no_grad()
def my_head(token_ids, count, hidden_state):
    state, token = standardise(torch.from_numpy(hidden_state)), token_ids[-1]
    guesses, chance = [], 1.0
    while len(guesses) < count and chance > 0.35:  # another step is worth its time only if these may all be right
        state = step(state, token)
        prob, place = logits_of(state).softmax(-1).max(-1)
        token, chance = vocabulary[place].item(), chance * prob.item()
        guesses.append(token)
    return guesses
