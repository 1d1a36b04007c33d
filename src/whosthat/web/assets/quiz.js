// A round is `loading`, `asked`, `revealing` and then `over`.

import { apology, ask, request } from "./server.js";

const SCORES = "whosthat-quiz-1";

// The score by tier outlasts a reload, where the browser allows storage.
function stored() {
  try {
    return JSON.parse(localStorage[SCORES]);
  } catch {
    return { tier: null, scores: {} };
  }
}

function store(kept) {
  try {
    localStorage[SCORES] = JSON.stringify(kept);
  } catch {}
}

export function startQuiz(section, { tiers, species }) {
  const part = (selector) => section.querySelector(selector);
  if (!tiers.length) {
    for (const child of section.children) child.hidden = child !== part(".absent");
    return;
  }
  const [button, input, noise, question] = ["button", "input", "select", ".question"].map(part);
  const kept = stored();
  const scoreOf = (tier) => (kept.scores[tier] ??= { you: 0, model: 0, rounds: 0 });
  let round;

  function enter(state, verdict = "", outcome = "") {
    section.dataset.state = state;
    button.textContent = state === "over" ? "Next" : "Reveal";
    button.ariaDisabled = state === "loading" || state === "revealing";
    part(".verdict").textContent = verdict;
    part(".outcome").textContent = outcome;
    const { you, model, rounds } = scoreOf(noise.value);
    part(".score").textContent = `You ${you}, the model ${model}, of ${rounds} (${noise.value})`;
  }

  async function next() {
    const number = Math.floor(Math.random() * 2 ** 48);
    const own = (round = { tier: noise.value, address: `api/quiz/${noise.value}/${number}` });
    question.classList.add("waiting");
    part(".portrait").hidden = true;
    input.value = "";
    input.focus({ preventScroll: true });
    enter("loading", "One moment…");
    try {
      const picture = await (await request(`${own.address}?species=${species}`)).blob();
      if (own !== round) return;
      URL.revokeObjectURL(question.src);
      question.src = URL.createObjectURL(picture);
      await question.decode();
      if (own !== round) return;
      question.classList.remove("waiting");
      enter("asked", "Who's that Pokémon?");
    } catch (error) {
      if (own === round) enter("over", apology(error));
    }
  }

  async function reveal() {
    const own = round;
    enter("revealing", "One moment…");
    try {
      const result = await ask(`${own.address}/reveal?${new URLSearchParams({ name: input.value, species })}`);
      const score = scoreOf(own.tier);
      score.you += result.right;
      score.model += result.model_right;
      score.rounds += 1;
      store(kept);
      if (own !== round) return;
      const outcome = `You were ${result.right ? "right" : "wrong"}. The model said ${result.model_guess}.`;
      enter("over", `It's ${result.label}!`, outcome);
      Object.assign(part(".portrait"), { src: `api/artwork/${result.number}`, hidden: false });
    } catch (error) {
      if (own === round) enter("asked", apology(error));
    }
  }

  noise.append(...tiers.map((tier) => new Option(tier, tier, false, tier === kept.tier)));
  noise.addEventListener("change", () => {
    store(Object.assign(kept, { tier: noise.value }));
    next();
  });
  // The second half of a double click, or a key that is held, would answer the new button.
  button.addEventListener("mousedown", (event) => event.detail > 1 && event.preventDefault());
  button.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  section.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
  part("form").addEventListener("submit", (event) => {
    event.preventDefault();
    ({ asked: reveal, over: next })[section.dataset.state]?.();
  });
  next();
}
