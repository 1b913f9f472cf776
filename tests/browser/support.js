// A real server ($SUIFANG, or else build/suifang) and one Chromium ($CHROMIUM, or else from PATH).
import assert from 'node:assert/strict';
import {execFileSync, spawn} from 'node:child_process';
import {once} from 'node:events';
import {existsSync, mkdtempSync, readFileSync, rmSync} from 'node:fs';
import {tmpdir} from 'node:os';
import {delimiter, join} from 'node:path';
import {createInterface} from 'node:readline';

import {chromium} from 'playwright-core';

const PROGRAM = process.env.SUIFANG ?? 'build/suifang';
const PATIENCE_MS = 20000;
const SECRET = /110199\d{11}|sf_[0-9a-f]{8}/; // every synthetic ID number, and every token

export const HOSPITAL = '470100001';

/** A valid resident ID number, for each serial under 1,000. */
export function idNumber(serial) {
  const digits = `11019919700312${String(serial).padStart(3, '0')}`;
  const sum = [...digits].reduce((total, digit, i) => total + digit * 2 ** (17 - i), 0);
  return digits + '10X98765432'[sum % 11];
}

export async function startServer() {
  const data = mkdtempSync(join(tmpdir(), 'suifang-console-'));
  const run = (args, input) =>
    execFileSync(PROGRAM, args, {input, env: {...process.env, SUIFANG_DATA: data}}).toString();
  run(['hospital', 'add', HOSPITAL, '城关镇卫生院']);
  run(['import', '-'], run(['generate', '--patients', '60', '--hospitals', '3']));

  const child = spawn(PROGRAM, ['serve', '--data', data, '--listen', '127.0.0.1:0', '--link']);
  const exit = once(child, 'exit');
  let log = '';
  child.stderr.on('data', (text) => (log += text));
  let link;
  for await (const line of createInterface(child.stdout)) {
    link = /http\S+#code=\w+/.exec(line)?.[0];
    if (link) break;
  }
  assert.ok(link, log);
  const {origin} = new URL(link);
  const token = readFileSync(join(data, 'admin.token'), 'utf8').trim();

  async function api(path, json) {
    const response = await fetch(origin + path, {
      method: json ? 'POST' : 'GET',
      headers: {Authorization: `Bearer ${token}`},
      body: JSON.stringify(json),
    });
    assert.ok(response.ok, await response.clone().text());
    return response.json();
  }
  async function stop() {
    child.kill();
    const [status] = await exit;
    rmSync(data, {recursive: true});
    assert.equal(status, 0, log);
  }
  return {origin, link, token, api, stop};
}

export function startBrowser() {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, 'chromium'));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert.ok(executablePath, 'chromium is not on PATH, and CHROMIUM is not set');
  return chromium.launch({executablePath, args: ['--disable-gpu']});
}

/**
 * Runs `steps` in a new tab. They fail on any error in its console but those that `expected`
 * matches, and if an ID number or a token reaches a URL, the history or lasting storage.
 */
export async function inTab(context, expected, steps) {
  const page = await context.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  const [errors, traces] = [[], []];
  page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
  page.on('pageerror', (error) => errors.push(error.stack));
  page.on('request', (request) => traces.push(request.url()));
  page.on('dialog', (dialog) => {
    if (dialog.type() !== 'beforeunload') errors.push(`a script ran: ${dialog.message()}`);
    dialog.accept();
  });
  try {
    await steps(page);
    const {entries} = await (await context.newCDPSession(page)).send('Page.getNavigationHistory');
    traces.push(...entries.flatMap(({url, title}) => [url, title]));
    assert.deepEqual(
      traces.filter((trace) => SECRET.test(trace)),
      [],
    );
    const lasting = await page.evaluate(() => [document.cookie, ...Object.keys(localStorage)]);
    assert.deepEqual(
      lasting.filter((key) => key && key !== 'language'),
      [],
    );
    assert.deepEqual(
      errors.filter((error) => !expected?.test(error)),
      [],
    );
  } finally {
    await page.evaluate(() => localStorage.clear()).finally(() => page.close());
  }
}
