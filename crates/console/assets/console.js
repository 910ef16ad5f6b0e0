// Keeps the inbox live, and adds keys and local times. Every page also works without it.

/** A yes within this many milliseconds of a card's moving was meant for what stood there before. */
const SETTLING = 700;
/** How long a card stays in its place after somebody else has answered it. */
const LINGERING = 4000;
/** Well within the ten seconds for which a check-in holds. */
const CHECK_IN_EVERY = 3000;
const PATIENCE = 10_000;
const MAX_RECEIPTS = 5;

/** @type {Record<string, Intl.DateTimeFormatOptions>} */
const TIME_FORMS = {
  hour: { hour: "2-digit", minute: "2-digit" },
  day: { month: "short", day: "numeric" },
  full: { month: "short", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" },
};

const csrf = find("main")?.dataset.csrf;
const inbox = find("#cards");
const title = document.title;
/** @type {WeakMap<HTMLElement, number>} The timer that lets a card take a yes again. */
const settling = new WeakMap();
/** @type {WeakMap<HTMLElement, number>} When a card's request, or a countdown, ends. */
const ends = new WeakMap();
let checkedIn = -Infinity;
let isGoing = false;

/** @param {string} selector @param {ParentNode} within @returns {HTMLElement | null} */
function find(selector, within = document) {
  return within.querySelector(selector);
}

/** @param {string} selector @param {ParentNode} within @returns {HTMLElement[]} */
function findAll(selector, within = document) {
  return [.../** @type {NodeListOf<HTMLElement>} */ (within.querySelectorAll(selector))];
}

/** @param {string} selector @param {boolean} isShown */
function show(selector, isShown) {
  find(selector)?.toggleAttribute("hidden", !isShown);
}

/** @param {string} page @param {Record<string, string>} fields @returns {Promise<Response>} */
function post(page, fields) {
  const body = new URLSearchParams({ ...fields, csrf: csrf ?? "" });
  return fetch(page, { method: "POST", body, signal: AbortSignal.timeout(PATIENCE) });
}

/** The server has escaped it. Of a whole page, only its notice is taken.
 * @param {Response} response @returns {Promise<HTMLElement>} */
async function fragment(response) {
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const part = find("body > .request, p.notice:not([hidden])", page);
  if (!part) throw new Error("the answer cannot be read");
  return document.adoptNode(part);
}

function localiseTimes() {
  for (const time of findAll("time")) {
    const at = new Date(time.getAttribute("datetime") ?? "");
    time.title = at.toLocaleString(undefined, { dateStyle: "full", timeStyle: "long" });
    time.textContent = at.toLocaleString(undefined, TIME_FORMS[time.dataset.form ?? "full"]);
  }
}

/** From the time that was left, since this machine's clock may differ from the gateway's. */
function countDown() {
  for (const counter of findAll(".request:not(.ended) [data-left]")) {
    const end = ends.get(counter) ?? Date.now() + Number(counter.dataset.left);
    ends.set(counter, end);
    const seconds = Math.max(0, Math.ceil((end - Date.now()) / 1000));
    if (seconds < 7200) counter.textContent = seconds < 120 ? `${seconds}s` : `${Math.round(seconds / 60)}m`;
  }
}

/** @param {HTMLElement} card */
function unsettle(card) {
  /** @param {boolean} isHeld */
  const hold = (isHeld) => findAll("[data-yes]", card).forEach((it) => it.setAttribute("aria-disabled", `${isHeld}`));
  hold(true);
  clearTimeout(settling.get(card));
  settling.set(card, window.setTimeout(hold, SETTLING, false));
}

/** Makes a change, after which no card that it brought or moved takes a yes for a moment.
 * @param {() => void} change */
function rearrange(change) {
  /** @param {HTMLElement} card */
  const place = (card) => Math.round(card.getBoundingClientRect().top);
  const before = new Map(findAll(".request").map((card) => [card, place(card)]));
  change();
  show("#no-cards", !find(".request"));
  findAll(".request").filter((card) => before.get(card) !== place(card)).forEach(unsettle);
}

/** @param {HTMLElement} card @param {number} step @returns {HTMLElement | undefined} */
function neighbour(card, step) {
  const open = findAll(".request").filter((it) => it === card || !it.classList.contains("ended"));
  return open[open.indexOf(card) + step];
}

/** The request's card, or a notice of how it ended. @param {string} id @returns {Promise<HTMLElement>} */
async function fetchCard(id) {
  return fragment(await fetch(`card?${new URLSearchParams({ id })}`, { signal: AbortSignal.timeout(PATIENCE) }));
}

/** The card keeps its size, and the focus, so that nothing else comes under a finger.
 * @param {HTMLElement} card */
async function markEnded(card) {
  const outcome = await fetchCard(card.dataset.id ?? "");
  if (outcome.matches(".request") || card.ariaBusy === "true") return;
  rearrange(() => {
    if (card.contains(document.activeElement)) card.focus({ preventScroll: true });
    card.classList.add("ended");
    findAll("form", card).forEach((form) => (form.inert = true));
    find(".outcome", card)?.replaceChildren(outcome);
  });
  ends.set(card, Date.now());
}

/** Cards are only added at the end or taken out, and so keep their focus and their notes.
 * @param {HTMLElement} list @param {string[]} pending @param {number} room */
async function updateInbox(list, pending, room) {
  for (const card of findAll(".request:not([aria-busy=true])")) {
    const end = ends.get(card);
    if (end === undefined && !pending.includes(card.dataset.id ?? "")) await markEnded(card);
    else if (end !== undefined && Date.now() - end > LINGERING) rearrange(() => card.remove());
  }
  const shown = findAll(".request").map((card) => card.dataset.id);
  const missing = pending.filter((id) => !shown.includes(id));
  const fitting = missing.slice(0, Math.max(0, room - shown.length));
  for (const id of fitting) {
    const card = await fetchCard(id);
    if (card.matches(".request")) rearrange(() => list.append(card));
  }
  show("#more-cards", missing.length > fitting.length);
  countDown();
}

/** @param {string} message Empty when all is well. */
function complain(message) {
  const banner = find("#offline");
  if (!banner || banner.textContent === message) return;
  rearrange(() => Object.assign(banner, { textContent: message, hidden: !message }));
}

async function watch() {
  try {
    const checksIn = inbox !== null && performance.now() - checkedIn >= CHECK_IN_EVERY;
    const response = await post("watch", { check_in: checksIn ? "true" : "" });
    if (response.status === 401 || response.status === 403) return complain("Your sign-in has ended. Load the page again to sign in.");
    /** @type {{pending: string[], room: number}} */
    const { pending, room } = await response.json();
    if (checksIn) checkedIn = performance.now();
    document.title = pending.length ? `(${pending.length}) ${title}` : title;
    find("#waiting")?.replaceChildren(`${pending.length}`);
    show("#waiting", pending.length > 0);
    if (inbox) await updateInbox(inbox, pending, room);
    complain("");
  } catch {
    complain("Callgate does not answer, so this page may be out of date. Trying again…");
  }
  setTimeout(watch, inbox ? 1000 : 5000);
}

/** @param {HTMLElement} card @param {HTMLFormElement} form @param {HTMLElement | null} button */
async function answer(card, form, button) {
  if (card.ariaBusy === "true" || button?.getAttribute("aria-disabled") === "true") return;
  card.ariaBusy = "true";
  try {
    const fields = Object.fromEntries([...new FormData(form, button)].map(([name, value]) => [name, `${value}`]));
    const response = await post("answer", { ...fields, in_place: "true" });
    const receipt = await fragment(response);
    const next = neighbour(card, 1) ?? neighbour(card, -1);
    rearrange(() => {
      if (!response.ok) return find(".outcome", card)?.replaceChildren(receipt);
      if (next && card.contains(document.activeElement)) {
        unsettle(next);
        next.focus();
      }
      card.remove();
      find("#receipts")?.prepend(receipt);
      findAll("#receipts > *").slice(MAX_RECEIPTS).forEach((old) => old.remove());
    });
  } catch {
    rearrange(() => find(".outcome", card)?.replaceChildren("No answer came. If this card stays, try again."));
  }
  card.ariaBusy = "false";
}

/** @param {HTMLElement} card @returns {boolean} */
function isInSight(card) {
  const { top, bottom } = card.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/** A key answers only the card that has the focus. @param {KeyboardEvent} event */
function press(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || !(target instanceof HTMLElement)) return;
  /** @type {HTMLElement | null} */
  const card = target.closest(".request");
  if (key === "Escape") return card?.focus();
  if (target.matches("input, textarea, select")) return;
  const wasGoing = isGoing;
  isGoing = key === "g";
  if (wasGoing) return findAll("[data-go]").find((link) => link.dataset.go === key)?.click();
  if (key === "j" || key === "k") {
    const next = card ? neighbour(card, key === "j" ? 1 : -1) : find(".request:not(.ended)");
    return next?.focus();
  }
  if (event.repeat || (card && !isInSight(card))) return;
  const controls = card ? findAll("[aria-keyshortcuts]", card) : findAll(".search [aria-keyshortcuts]");
  const control = controls.find((it) => it.getAttribute("aria-keyshortcuts") === key);
  if (!control || card?.classList.contains("ended")) return;
  event.preventDefault();
  if (control instanceof HTMLInputElement) control.focus();
  else control.click();
}

/** The link's code is in its fragment, so merely fetching the link does not use it up. */
function signIn() {
  const [form, code] = [find("#sign-in"), location.hash.slice(1)];
  if (!(form instanceof HTMLFormElement) || !code.startsWith("cgl_")) return;
  history.replaceState(null, "", location.pathname);
  find("input", form)?.setAttribute("value", code);
  form.submit();
}

function guardDraft() {
  const draft = find("textarea[name=text]");
  draft?.addEventListener("input", () => draft.toggleAttribute("data-unsaved", true));
  draft?.closest("form")?.addEventListener("submit", () => draft.removeAttribute("data-unsaved"));
  if (draft) addEventListener("beforeunload", (event) => draft.hasAttribute("data-unsaved") && event.preventDefault());
}

inbox?.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  void answer(/** @type {HTMLElement} */ (form.closest(".request")), form, event.submitter);
});
addEventListener("submit", ({ submitter }) => submitter?.dataset.busy && submitter.replaceChildren(submitter.dataset.busy));
addEventListener("keydown", press);
addEventListener("hashchange", signIn);
findAll(".request").forEach(unsettle);
signIn();
localiseTimes();
guardDraft();
if (csrf) void watch();
