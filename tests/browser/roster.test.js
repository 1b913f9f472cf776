// The roster in the console, as the staff of a township and two villages use it.
import assert from 'node:assert/strict';
import {after, before, it} from 'node:test';

import {HOSPITAL, idNumber, inTab, startBrowser, startServer} from './support.js';

const [EAST, WEST] = ['470100001001', '470100001002'];
const MARKUP = '<b>西村</b>';
const PASSWORD = 'Plum rain 2 weeks';

let server, browser, context, tokens;

const see = (page, text) => page.getByText(text).filter({visible: true}).first().waitFor();
const press = (page, name) => page.getByRole('button', {name, exact: true}).last().click();
const follow = (page, name) => page.getByRole('link', {name, exact: true}).first().click();
const box = (page, name) => page.locator(`[name=${name}]`).last();
const summary = (serial) => server.api(`/v1/patients/${idNumber(serial)}`);
const settled = (page) =>
  page.waitForFunction(() => !document.querySelector('[aria-busy], dialog'));

async function call(token, method, path, json) {
  const headers = token ? {Authorization: `Bearer ${token}`} : {};
  const response = await fetch(server.origin + path, {method, headers, body: JSON.stringify(json)});
  assert.ok(response.ok, await response.clone().text());
  return response.json();
}

/** Makes an account, and gives a session of it. */
async function staff(username, name, hospital) {
  const {password} = await server.api('/v1/users', {username, name, hospital, role: 'clinic'});
  const {token} = await call(null, 'POST', '/v1/sessions', {username, password});
  const change = {current: password, password: PASSWORD};
  return (await call(token, 'PUT', '/v1/users/self/password', change)).token;
}

const record = (token, serial, event, hospital, fields) =>
  call(token, 'POST', '/v1/records', {
    item: 'care_event',
    id_number: idNumber(serial),
    name: `患者${'甲乙丙丁戊己庚辛'[serial]}`,
    time: '2024-01-10',
    event,
    hospital,
    ...fields,
  });

/** Runs `steps` on a phone, signed in at `place`. */
const as = (who, place, steps) =>
  inTab(context, null, async (page) => {
    await page.goto(`${server.origin}/#/${place}`);
    await box(page, 'token').fill(tokens[who]);
    await page.keyboard.press('Enter');
    await page.locator('.masthead').waitFor();
    await steps(page);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    assert.doesNotMatch(decodeURI(page.url()), /\p{Script=Han}/u);
  });

async function listed(page) {
  await page.locator('table').waitFor();
  await settled(page);
  return (await page.locator('table .name').allInnerTexts()).sort();
}

before(async () => {
  [server, browser] = await Promise.all([startServer(), startBrowser()]);
  context = await browser.newContext({viewport: {width: 360, height: 740}});
  await server.api('/v1/hospitals', {code: EAST, name: '东村', parent: HOSPITAL});
  await server.api('/v1/hospitals', {code: WEST, name: MARKUP, parent: HOSPITAL});
  tokens = {
    east: await staff('chenjing', '陈静', EAST),
    west: await staff('zhaofang', '赵芳', WEST),
    township: await staff('wangfang', '王芳', HOSPITAL),
  };
  for (const [serial, doctor] of ['陈静', '李明', undefined, '李明', '李明'].entries())
    await record(tokens.east, serial, 'enrolled', EAST, {doctor});
});
after(() => Promise.all([browser?.close(), server?.stop()]));

it('a village doctor starts on their own patients, enrols one, and ends and resumes care', () =>
  as('east', 'today/overdue', async (page) => {
    assert.deepEqual(await listed(page), ['患者丙', '患者甲']);
    await box(page, 'caseload').selectOption({label: '李明'});
    await see(page, '患者乙');
    assert.deepEqual(await listed(page), ['患者丁', '患者乙', '患者戊']);

    await follow(page, '名册');
    await follow(page, '登记新患者');
    await box(page, 'id_number').fill(idNumber(5));
    await box(page, 'name').fill('患者己');
    await box(page, 'diagnosed').fill('2020-05-01');
    await page.getByLabel('2级').check();
    await page.getByLabel('很高危').check();
    await press(page, '保存');
    await see(page.locator('.care'), '2级 · 很高危');
    const {doctor, diagnosis, visits} = await summary(5);
    assert.deepEqual([doctor, diagnosis.diagnosed, visits], ['陈静', '2020-05-01', 0]);

    await press(page, '更换医生');
    await box(page, 'doctor').fill('周平');
    await press(page, '更换医生');
    await see(page.locator('.care'), '周平');
    await press(page, '终止管理');
    await box(page, 'event').selectOption('lost');
    await press(page, '终止管理');
    await follow(page, '纳入管理');
    assert.equal((await summary(5)).status, 'lost');
    await press(page, '保存');
    await see(page.locator('.heading'), '在管');
    await page.locator('main').getByRole('link', {name: '新建随访'}).click();
    assert.equal(await box(page, 'doctor').inputValue(), '陈静');
  }));

it('another village’s claim and report of a death are pending until they are answered', async () => {
  const {patient} = await record(tokens.west, 1, 'called', WEST);
  await record(tokens.west, 2, 'died', WEST, {time: '2024-02-01'});
  await as('west', `patient/${patient}`, async (page) => {
    await press(page, '申请转入');
    await press(page.locator('dialog'), '申请转入');
    await see(page.locator('.notice'), '尚未生效');
    await page.evaluate(() => (location.hash = '#/enrol'));
    await box(page, 'id_number').fill(idNumber(0));
    await press(page, '保存');
    await see(page.locator('dialog'), '尚未生效');
    await press(page, '知道了');
    await see(page, '交接待同意');
    await see(page, '由其他机构管理');
    await page.evaluate(() => (location.hash = '#/transfers/sent'));
    await see(page, '等待答复');
    assert.equal((await listed(page)).length, 3);
  });
  await as('east', 'today', async (page) => {
    await see(page.locator('.masthead .count'), '3');
    await see(page, `${MARKUP}（${WEST}）报告患者死亡`);
    await press(page, '退回');
    await press(page.locator('dialog'), '退回');
    await see(page.locator('.masthead .count'), '2');
    await follow(page, '去答复');
    await page.getByLabel('本页全选').check();
    await press(page, '同意所选');
    await press(page.locator('dialog'), '同意');
    await see(page, '没有待答复的申请');
    assert.equal(await page.locator('.masthead .count').innerText(), '');
  });
  const states = await Promise.all([0, 1, 2].map(summary));
  assert.deepEqual(
    states.map(({hospital, status, death_pending}) => [hospital, status, death_pending]),
    [WEST, WEST, EAST].map((hospital) => [hospital, 'active', false]),
  );
});

it('a township reassigns a leaver’s patients after a count, and chooses a visit’s village', () =>
  as('township', `roster?hospital=${EAST}`, async (page) => {
    await box(page, 'caseload').selectOption({label: '李明'});
    await see(page, '在管 2 人');
    await press(page, '批量移交');
    await box(page, 'to_hospital').selectOption(WEST);
    await box(page, 'to_doctor').fill('赵芳');
    await press(page, '先核对人数');
    await see(page, '移交 2 位患者');
    assert.equal((await summary(3)).doctor, '李明');
    await press(page, '确认移交');
    await see(page, '没有在管的患者');
    const {patient, hospital, doctor} = await summary(3);
    assert.deepEqual([hospital, doctor], [WEST, '赵芳']);

    await page.evaluate((hash) => (location.hash = hash), `#/new/${patient}`);
    await box(page, 'systolic').fill('132/80');
    assert.equal(await box(page, 'hospital').inputValue(), WEST);
    await box(page, 'hospital').selectOption(EAST);
    await press(page, '保存');
    await see(page, '管理情况');
    const [visit] = (await server.api(`/v1/records?item=hypertension_followup&patient=${patient}`))
      .records;
    assert.deepEqual([visit.hospital, visit.doctor], [EAST, '王芳']);

    await press(page, '转到其他机构');
    await box(page, 'hospital').selectOption(EAST);
    await box(page, 'doctor').fill('陈静');
    await press(page, '转到其他机构');
    await see(page.locator('.care'), '东村');
    await press(page, '终止管理');
    await box(page, 'event').selectOption('died');
    await press(page, '终止管理');
    await see(page.locator('.heading'), '已死亡');
  }));
