// Accounts in the console: an admin makes a manager, who signs in and makes a doctor.
import assert from 'node:assert/strict';
import {createHmac} from 'node:crypto';
import {after, before, it} from 'node:test';

import {inTab, startBrowser, startServer} from './support.js';

const CHOSEN = 'Plum rain 2 weeks';

let server, browser, context;

const see = (page, text) => page.getByText(text).filter({visible: true}).first().waitFor();
const press = (page, name) => page.getByRole('button', {name, exact: true}).last().click();
const follow = (page, name) => page.getByRole('link', {name, exact: true}).first().click();

async function enter(page, values) {
  for (const [name, value] of Object.entries(values))
    await page.locator(`[name=${name}]`).last().fill(value);
  await page.keyboard.press('Enter');
}

/** The page must fit a phone. With $SCREENSHOTS, a folder, it is saved there at both widths. */
async function look(page, name) {
  await page.waitForFunction(() => !document.querySelector('[aria-busy]'));
  for (const width of [360, 1200]) {
    await page.setViewportSize({width, height: 740});
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), name);
    if (process.env.SCREENSHOTS)
      await page.screenshot({path: `${process.env.SCREENSHOTS}/${name}-${width}.png`});
  }
}

function totp(secret, stepsAhead) {
  const bits = [...secret].map((digit) =>
    'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567'.indexOf(digit).toString(2).padStart(5, '0'),
  );
  const key = bits.join('').match(/.{8}/g);
  const step = Buffer.alloc(8);
  step.writeUInt32BE(Math.floor(Date.now() / 30000) + stepsAhead, 4);
  const hash = createHmac('sha1', Buffer.from(key.map((byte) => parseInt(byte, 2))))
    .update(step)
    .digest();
  return String((hash.readUInt32BE(hash[19] & 15) & 0x7fffffff) % 1e6).padStart(6, '0');
}

/** Sends the dialog of a new account, and returns its first password. */
async function addAccount(page, username, name) {
  await enter(page, {username, name});
  const password = await page.locator('.token').innerText();
  await press(page, '完成');
  return password;
}

before(async () => {
  server = await startServer();
  browser = await startBrowser();
  context = await browser.newContext();
});
after(async () => {
  await browser?.close();
  await server?.stop();
});

it('a manager is made, sets a password and a code, and keeps a doctor’s account', () =>
  inTab(context, /401/, async (page) => {
    await page.goto(`${server.origin}/#/admin/accounts`);
    await enter(page, {token: server.token});
    await press(page, '修改');
    await page.locator('[name=second_factor]').selectOption('admins');
    await press(page, '修改登录规则');
    await page.locator('dialog').waitFor({state: 'detached'});
    await press(page, '新建账号');
    await page.locator('[name=manages]').check();
    await look(page, 'add');
    const first = await addAccount(page, 'wangfang', '王芳');
    await look(page, 'admin');
    await press(page, '退出');

    await enter(page, {username: 'wangfang', password: CHOSEN});
    await see(page, '用户名、密码或验证码不对');
    await look(page, 'sign-in');
    await enter(page, {password: first});
    await see(page, '请先修改');
    await page.reload();
    await see(page, '请先修改');
    await look(page, 'first');
    await enter(page, {current: first, password: CHOSEN, again: CHOSEN});
    await press(page, '开始设置');
    const secret = await page.locator('.token').innerText();
    await page.getByRole('img', {name: '二维码'}).evaluate((image) => image.decode());
    await look(page, 'factor');
    await enter(page, {code: totp(secret, 0), current: CHOSEN});

    await follow(page, '账号');
    await press(page, '新建账号');
    await addAccount(page, 'liming', '李明');
    await press(page, '停用');
    await press(page, '停用');
    await see(page, '已停用');
    assert.ok((await server.api('/v1/users/liming')).disabled);
    await press(page, '启用');
    await press(page, '启用');
    await see(page, '待改初始密码');
    await press(page, 'English');
    await look(page, 'manager');

    const {token} = await page.evaluate(() => JSON.parse(sessionStorage.credentials));
    await Promise.all([page.waitForResponse(/sessions\/self/), press(page, 'Sign out')]);
    const headers = {Authorization: `Bearer ${token}`};
    assert.equal((await fetch(`${server.origin}/v1/tokens/self`, {headers})).status, 401);
    await look(page, 'sign-in-en');
    await enter(page, {username: 'wangfang', password: CHOSEN, code: totp(secret, 1)});
    await follow(page, '王芳');
    await see(page, 'Move to another phone');
    await look(page, 'own');
  }));

it('an auditor sees the trail, and nothing else', () =>
  inTab(context, null, async (page) => {
    await page.goto(server.origin);
    await enter(page, {token: (await server.api('/v1/tokens', {role: 'auditor'})).token});
    await see(page, '127.0.0.1');
    assert.deepEqual(await page.locator('.masthead nav a').allInnerTexts(), ['审计']);
    await look(page, 'audit');
  }));
