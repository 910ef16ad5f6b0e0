// Uses the console in Chromium: `node browser.js SCENARIO LINK`. Where the test has to act, it prints
// a word and waits for a line.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";

import { chromium } from "playwright-core";

const [scenario, link] = process.argv.slice(2);
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const programs = ["chromium", "chromium-browser", "google-chrome"];
const executablePath = process.env.PATH.split(delimiter).flatMap((folder) => programs.map((name) => join(folder, name))).find(existsSync);
assert(executablePath, "no Chromium is on the PATH; scripts/test installs it");
const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
const browser = await chromium.launch({ executablePath, args });
const page = await browser.newPage();
page.setDefaultTimeout(25_000);
const cards = page.locator(".request");
const problems = [];
page.on("pageerror", (error) => problems.push(error.message));
page.on("dialog", (dialog) => problems.push(dialog.message()) && dialog.dismiss());
// Violations of the content security policy come here. So does each error status, which is no problem.
page.on("console", (it) => it.type() === "error" && !/status of 4\d\d/.test(it.text()) && problems.push(it.text()));

async function handOver(word) {
  console.log(JSON.stringify(word));
  return (await lines.next()).value;
}

const sees = (text) => page.getByText(text).first().waitFor();
const settled = (card) => card.locator("[data-yes][aria-disabled=false]").first().waitFor();
const button = (name) => page.getByRole("button", { name, exact: true });
const follow = (name) => page.getByRole("link", { name }).first().click();

const scenarios = {
  async mouse() {
    await sees("No call is waiting");
    await handOver("watching");
    await sees("amount = 12");
    await button("Approve once").click();
    await sees("may run this call");
    await sees("No call is waiting");
  },

  async keyboard() {
    await handOver("watching");
    await cards.nth(1).waitFor();
    await page.keyboard.press("j");
    await page.keyboard.press("m");
    await page.keyboard.type("say why, ");
    await handOver("typing");
    await cards.nth(2).waitFor();
    await page.keyboard.type("then ask again");

    // With the page's timers stopped, the yes surely comes before the next card has settled.
    const answers = [];
    page.on("request", (request) => request.url().endsWith("/answer") && answers.push(request.postData()));
    await settled(cards.nth(1));
    await page.clock.pauseAt(await page.evaluate("Date.now() + 5000"));
    await page.keyboard.press("Enter");
    await sees("may not run");
    await page.keyboard.press("y");
    await page.clock.resume();
    await settled(cards.first());
    assert.equal(answers.length, 1);
    await page.keyboard.press("y");
    await sees("may run this call");

    // The third has the focus when somebody else answers it, and the fourth must not inherit that.
    await handOver("focused");
    await sees("Denied by other");
    await settled(page.locator(".request:not(.ended)"));
    await page.keyboard.press("y");
    await page.locator(".request.ended").waitFor({ state: "detached" });
    await settled(cards.first());
    await page.keyboard.press("y");
    assert.equal(answers.length, 2);
    await page.keyboard.press("j");
    await page.keyboard.press("s");
    await sees("for the session");
    await page.keyboard.press("g");
    await page.keyboard.press("r");
    await sees("standing");
  },

  async tour() {
    const name = await handOver("signed in");
    await cards.first().waitFor();
    const decision = await cards.first().locator("a.id").first().getAttribute("href");
    const withName = ["inbox", decision, "timeline", "session?id=work", "grants", "pins"];
    const others = ["overview", "overview?since=30d", "sessions", "policy", "try", "edit", "ledger", "nowhere"];
    for (const width of [1280, 360]) {
      await page.setViewportSize({ width, height: 800 });
      for (const address of [...withName, ...others]) {
        await page.goto(new URL(address, page.url()).href);
        const text = await page.locator("main").innerText();
        assert(!withName.includes(address) || text.includes(name), `${address} lacks the name: ${text}`);
        assert(!text.includes("\u202e"), `${address} can be reordered`);
        assert.equal(await page.locator("main img, main script, main b").count(), 0, address);
        assert(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), `${address} overflows at ${width}`);
        console.log(JSON.stringify("busy"));
      }
    }
    // The control: a violation would have been noticed.
    assert.deepEqual(problems, []);
    const violation = page.waitForEvent("console");
    await page.evaluate("document.body.insertAdjacentHTML('beforeend', '<p style=\"color: red\">')");
    await violation;
    assert.match(problems[0], /Content Security Policy/);
    page.removeAllListeners("console");
    problems.length = 0;
  },

  async policy() {
    await follow("Policy");
    await follow("Edit");
    const draft = page.locator("textarea");
    const text = await draft.inputValue();
    await draft.fill(`${text}[[rule]]\ndecision = "maybe"\n`);
    await button("Check and replay").click();
    await sees("The policy has a mistake");
    assert.equal(await button("Save").count(), 0);
    await draft.fill(`${text}[[rule]]\nname = "no reading"\ndecision = "deny"\ntool = "read"\n`);
    await button("Check and replay").click();
    await page.locator("#replay").getByText("no reading").first().waitFor();
    await handOver("reviewed");
    await button("Save").click();
    await sees("in force from the next call");
    await follow("Try a call");
    await page.getByLabel("Tool", { exact: true }).fill("read");
    await button("Try it").click();
    await page.getByRole("heading", { name: "deny no reading" }).waitFor();
  },

  async ports() {
    const other = await handOver("signed in");
    const home = page.url();
    for (const path of ["/", "/console/", "/console/inbox"]) await page.goto(other + path);
    await page.goto(home);
    await button("Sign out").click();
    await sees("Sign in to Callgate");
    await page.goto(link);
    await sees("has been used");
  },
};

try {
  await page.clock.install();
  await page.goto(link);
  await page.getByRole("heading", { name: "Inbox" }).waitFor();
  await scenarios[scenario]();
  assert.deepEqual(problems, []);
  console.log(JSON.stringify("done"));
} catch (error) {
  console.log(JSON.stringify(`${error.stack} ${problems}`));
} finally {
  await browser.close();
  process.stdin.destroy();
}
