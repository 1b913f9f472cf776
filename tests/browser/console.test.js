// Each page's main task, in Chromium, against a real server.
import assert from 'node:assert/strict';
import {readFileSync} from 'node:fs';
import {after, before, describe, it} from 'node:test';

import {HOSPITAL, idNumber, inTab, startBrowser, startServer} from './support.js';

const MARKUP = '<img src=x onerror=alert(1)>';
const DRUG = {name: '氨氯地平', times_per_day: 1, dose: '5mg'};

let server, browser, context, tokens;
let serial = 0;
const scenarios = [];

/** `role` signs in first, unless it is null. `expected` matches console errors that it provokes. */
const scenario = (name, {role = 'admin', expected}, steps) =>
  scenarios.push([
    name,
    () =>
      inTab(context, expected, async (page) => {
        if (role) {
          await page.goto(`${server.origin}/#/patients`);
          await signIn(page, tokens[role]);
        }
        await steps(page);
      }),
  ]);

const see = (page, text) => page.getByText(text).filter({visible: true}).first().waitFor();
const press = (page, name) => page.getByRole('button', {name, exact: true}).last().click();
const follow = (page, name) => page.getByRole('link', {name, exact: true}).first().click();
const field = (page, name) => page.locator(`[data-field=${name}]`);
const box = (page, name) => field(page, name).locator('input').first();
const history = async (patient, query = '') =>
  (await server.api(`/v1/patients/${patient}/records${query}`)).records;

async function signIn(page, token) {
  await page.locator('[name=token]').fill(token);
  await page.keyboard.press('Enter');
  await page.locator('.masthead').waitFor();
}

async function open(page, place) {
  await page.evaluate(
    (hash) =>
      new Promise((resolve) => {
        addEventListener('hashchange', resolve, {once: true});
        location.hash = hash;
      }),
    `#/${place}`,
  );
  await page.waitForFunction(() => !document.querySelector('[aria-busy]'));
}

async function download(page, name) {
  const [file] = await Promise.all([
    page.waitForEvent('download'),
    page.getByRole('button', {name}).click(),
  ]);
  return readFileSync(await file.path());
}

/** Stores a new patient's visit, and gives it with its id and handle. */
async function newVisit(fields = {}) {
  const visit = {
    id_number: idNumber(++serial),
    name: '王建国',
    hospital: HOSPITAL,
    time: '2024-03-05',
    systolic: 150,
    diastolic: 95,
    ...fields,
  };
  return {...visit, ...(await server.api('/v1/records', visit))};
}

scenario(
  'a link opens the dashboard once, and leaves the history',
  {role: null, expected: /401/},
  async (page) => {
    await page.goto(server.link);
    await page.locator('.tile').first().waitFor();
    const {entries} = await (await context.newCDPSession(page)).send('Page.getNavigationHistory');
    assert.deepEqual(
      entries.map(({url}) => url),
      ['about:blank', `${server.origin}/#/dashboard`],
    );
    await Promise.all([page.waitForResponse(/\/v1\/tokens\/\d+/), press(page, '退出')]);
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);
    assert.ok((await server.api('/v1/tokens')).tokens.at(-1).revoked);
    await page.goto(server.link);
    await see(page, '链接已用过或已过期');
  },
);

scenario('every figure of the dashboard opens its patients, and it exports', {}, async (page) => {
  for (const report of ['national', 'quality', 'hearts']) {
    await open(page, `dashboard/${report}`);
    const targets = await page
      .locator('tbody tr:last-child .number a')
      .evaluateAll((links) => links.map(({hash}) => hash));
    assert.ok(targets.length > 5);
    for (const target of targets)
      await server.api(target.replace(/#\/cohort\/(\w+)/, '/v1/reports/$1/patients'));
  }
  assert.equal((await download(page, '导出 Excel')).toString('latin1', 0, 2), 'PK');
  const figure = page.locator('tbody .number a').first();
  const patients = Number(await figure.innerText());
  await figure.click();
  await see(page, `${patients} 人`);
  assert.equal(await page.locator('tbody tr').count(), patients);
});

scenario(
  'a patient is found by name, phone or ID, and markup stays text',
  {role: 'clinic'},
  async (page) => {
    const {id_number, patient} = await newVisit({
      name: MARKUP,
      phone: '12000000001',
      medications: [DRUG],
    });
    await newVisit({id_number, name: MARKUP, time: '2024-06-05', medications: [{name: MARKUP}]});
    await newVisit({id_number, name: MARKUP, item: 'bp_reading', time: '2024-06-06T08:00'});
    for (const text of ['onerror', '120 0000 0001', id_number]) {
      await page.locator('#search').fill(text);
      await page.keyboard.press('Enter');
      if (text === 'onerror') await follow(page, MARKUP);
      await page.getByRole('heading', {name: MARKUP}).waitFor();
      await page.locator('.changes', {hasText: MARKUP}).waitFor();
      assert.equal(page.url(), `${server.origin}/#/patient/${patient}`);
      assert.equal(await page.locator('main img').count(), 0);
      const series = await page.evaluate(() =>
        globalThis.Chart.getChart(document.querySelector('canvas')).data.datasets.map(({data}) =>
          data.map(({y}) => y),
        ),
      );
      assert.deepEqual(series.slice(0, 6), [
        [150, 150],
        [95, 95],
        [150],
        [95],
        [140, 140],
        [90, 90],
      ]);
      await page.keyboard.press('/');
    }
  },
);

scenario(
  'the policy refuses to turn a string into markup',
  {role: null, expected: /TrustedHTML/},
  async (page) => {
    await page.goto(server.origin);
    await assert.rejects(
      page.evaluate((markup) => (document.body.innerHTML = markup), MARKUP),
      /TrustedHTML/,
    );
  },
);

scenario(
  'a follow-up is typed by keyboard, from the last one',
  {role: 'clinic', expected: /422/},
  async (page) => {
    const {patient} = await newVisit({
      height: 170,
      heart_rate: 70,
      cigarettes: 0,
      medications: [DRUG],
    });
    await open(page, `new/${patient}`);
    await page.keyboard.type('2\n126\n\n186/112\n900\n\n72.25');
    await page.locator('.critical', {hasText: '186/112'}).waitFor();
    await page.keyboard.press('Control+Enter');
    await see(field(page, 'heart_rate'), '20 至 250');
    await page.keyboard.type('88');

    await page.evaluate(() => dispatchEvent(new Event('beforeprint')));
    await page.emulateMedia({media: 'print'});
    assert.match(
      await page.locator('body').innerText(),
      /^高血压随访记录表.*王建国.*☑ 家庭.*186 mmHg/s,
    );
    await page.emulateMedia({media: 'screen'});

    await press(page, '保存');
    await page.locator('dialog .critical').waitFor();
    await press(page, '知道了');
    await see(page, '血压变化');
    const [{method, symptoms, systolic, diastolic, heart_rate, bmi, cigarettes, medications}] =
      await history(patient);
    assert.deepEqual(
      [method, symptoms, systolic, diastolic, heart_rate, bmi, cigarettes, medications],
      ['2', ['2', '6'], 186, 112, 88, 25, 0, [DRUG]],
    );
  },
);

scenario('a refusal is given in Chinese', {role: 'clinic', expected: /422/}, async (page) => {
  await open(page, 'new');
  await box(page, 'id_number').fill(idNumber(++serial));
  await box(page, 'name').fill('???');
  await box(page, 'doctor').fill('同上');
  await press(page, '保存');
  await see(field(page, 'name'), '只剩问号');
  await see(field(page, 'doctor'), '不能写“同上”');
});

scenario(
  'a form outlives a lost answer and a reload, and is stored once',
  {role: 'clinic', expected: /ERR_FAILED/},
  async (page) => {
    const id_number = idNumber(++serial);
    await open(page, 'new?item=diabetes_followup');
    await box(page, 'id_number').fill(id_number);
    await box(page, 'fasting_glucose').fill('6.8');
    await page.route('**/v1/records', (route) => route.fetch().then(() => route.abort()), {
      times: 1,
    });
    await press(page, '保存');
    await see(page, '网络不通');
    await page.reload();
    await see(page, '已恢复');
    await press(page, '保存');
    await see(page, '没有重复添加');
    assert.deepEqual(
      (await history(id_number)).map((record) => record.fasting_glucose),
      [6.8],
    );
    assert.doesNotMatch(
      await page.evaluate(() => JSON.stringify(sessionStorage)),
      new RegExp(id_number),
    );
  },
);

scenario(
  'a second visit on one day is a conflict until both are kept',
  {role: 'clinic', expected: /409/},
  async (page) => {
    const {patient, time, id_number} = await newVisit();
    await open(page, 'new');
    await page.keyboard.type(`${id_number}\n`);
    await follow(page, '改用带上次内容的表单');
    await follow(page, '王建国');
    await see(page, '血压变化');
    await open(page, 'new');
    assert.equal(await box(page, 'id_number').inputValue(), '');
    await open(page, `new/${patient}`);
    await box(page, 'time').fill(time);
    await box(page, 'systolic').fill('132/80');
    await press(page, '保存');
    await see(field(page, 'systolic'), '与已保存的记录不同');
    await press(page, '两条都保留');
    await see(page, '血压变化');
    assert.deepEqual((await history(patient)).map(({systolic}) => systolic).sort(), [132, 150]);
  },
);

scenario(
  'a correction changes only what was typed, and a void keeps versions',
  {role: 'clinic'},
  async (page) => {
    const {id, patient, id_number} = await newVisit({
      time: '2024-03-05T08:30:15',
      tests: '心电图\n正常',
      adverse_reaction: false,
      exercise_frequency: '21',
      medications: [{...DRUG, route: '1'}],
      extra: {村组: '三组'},
    });
    const [stored] = await history(patient);
    await open(page, `record/${id}`);
    await follow(page, '更正');
    await box(page, 'systolic').fill('158');
    await press(page, '保存');
    await see(page, '请填写更正原因');
    await page.keyboard.type('misread\n\n');
    await page.locator('.versions', {hasText: /misread.*150 mmHg → 158 mmHg/}).waitFor();
    assert.deepEqual(await history(patient), [{...stored, systolic: 158, version: 2}]);

    await press(page, '作废');
    await page.getByLabel('原因', {exact: true}).fill(`不是 ${id_number}`);
    await press(page, '作废记录');
    await see(page, '这条记录已作废');
    assert.equal(await page.locator('.versions li').count(), 3);
    assert.deepEqual(await history(patient), []);
  },
);

scenario('a voided visit that is typed again is restored', {role: 'clinic'}, async (page) => {
  const {id, patient, time} = await newVisit();
  await open(page, `record/${id}`);
  await press(page, '作废');
  await page.getByLabel('原因', {exact: true}).fill('wrong patient');
  await press(page, '作废记录');
  await see(page, '这条记录已作废');
  await newVisit({id_number: idNumber(serial), time: '2024-01-05'});
  await open(page, `new/${patient}`);
  await box(page, 'time').fill(time);
  await box(page, 'systolic').fill('150/95');
  await press(page, '保存');
  await see(page, '未保存：相同的内容以前录入过');
  await follow(page, '查看各版本');
  await see(page, '恢复第 1 版');
  await press(page, '恢复第 1 版');
  await page.getByLabel('原因', {exact: true}).fill('right after all');
  await press(page, '恢复第 1 版');
  await page.locator('.versions', {hasText: 'right after all'}).waitFor();
  assert.deepEqual(
    (await history(patient)).map(({version}) => version),
    [3, 1],
  );
});

scenario('an attachment comes back as it went', {role: 'clinic'}, async (page) => {
  const buffer = await page.screenshot({clip: {x: 0, y: 0, width: 8, height: 8}});
  await open(page, `patient/${(await newVisit()).patient}`);
  await press(page, '添加附件');
  await page
    .locator('[type=file]')
    .setInputFiles({name: '心电图.png', mimeType: 'image/png', buffer});
  await press(page, '添加附件');
  await see(page, '心电图.png');
  assert.deepEqual(await download(page, '下载'), buffer);
  await press(page, '查看');
  await page.waitForFunction(() => document.querySelector('dialog img')?.naturalWidth === 8);
});

scenario(
  'a call is recorded in one click, and undone in another',
  {role: 'clinic'},
  async (page) => {
    const {patient} = await newVisit({name: '李秀英', systolic: 190});
    await open(page, 'today/overdue');
    const row = page.locator('tr', {has: page.locator(`[href$="${patient}"]`)});
    await press(row, '未接通');
    await see(row, '✓');
    const [call] = await history(patient, '?item=care_event');
    assert.deepEqual([call.event, call.result], ['called', '未接通']);
    assert.ok(call.time.startsWith((await server.api(`/v1/patients/${patient}`)).as_of));
    await press(row, '撤销');
    await see(row, '已联系');
    assert.deepEqual(await history(patient, '?item=care_event'), []);
  },
);

scenario('a file is previewed, remapped, imported and undone', {role: 'clinic'}, async (page) => {
  const id_number = idNumber(++serial);
  const csv = `身份证号,乙,收缩压,舒张压,甲\n${id_number},2024-03-05,150,95,71\n${id_number},2024-04-05,900,95,72\n`;
  await follow(page, '导入');
  await page
    .locator('[type=file]')
    .setInputFiles({name: `${id_number}.csv`, mimeType: 'text/csv', buffer: Buffer.from(csv)});
  await see(page, '导入未能完成');
  await page.locator('[data-heading=乙]').selectOption('time');
  await see(page, '第 3 行');
  await page.locator('[data-heading=甲]').selectOption('heart_rate');
  await see(page, '71 次/分');
  assert.deepEqual(await history(id_number), []);
  await press(page, '确认导入');
  await see(page, '已完成');
  assert.deepEqual(
    (await history(id_number)).map((record) => record.heart_rate),
    [71],
  );
  assert.equal((await download(page, '下载退回的 1 行')).toString('latin1', 0, 2), 'PK');
  await press(page, '撤销导入');
  await press(page, '撤销导入');
  await see(page, '作废 1 条');
  assert.deepEqual(await history(id_number), []);
});

scenario('an admin keeps tokens, hospitals, indexes and shards', {}, async (page) => {
  await open(page, 'admin/tokens');
  await press(page, '生成令牌');
  await page.keyboard.type('front desk\n');
  const headers = {Authorization: `Bearer ${await page.locator('.token').innerText()}`};
  const tryToken = async () => (await fetch(`${server.origin}/v1/tokens/self`, {headers})).status;
  assert.equal(await tryToken(), 200);
  await press(page, '完成');
  const row = page.locator('tr', {hasText: 'front desk'});
  await press(row, '撤销');
  await press(page, '撤销令牌');
  await see(row, '已撤销');
  assert.equal(await tryToken(), 401);

  await open(page, 'admin/audit?action=admin');
  await see(page, 'DELETE /v1/tokens/{id}');
  await open(page, 'admin/hospitals');
  await press(page.locator('tr', {hasText: '470100002'}), '编辑');
  await page.keyboard.type('河东镇卫生院\n');
  await see(page.locator('table'), '河东镇卫生院');
  assert.equal((await server.api('/v1/hospitals/470100002')).name, '河东镇卫生院');

  await open(page, 'admin/indexes');
  await press(page, '新建索引');
  await page.keyboard.type('by_weight');
  await page.getByLabel('索引列').pressSequentially('method, weight DESC\n');
  await see(page.locator('tr', {hasText: 'by_weight'}), '可用');
  await open(page, 'admin/shards');
  await press(page, '拆分');
  await press(page.locator('dialog'), '拆分');
  await page.locator('tbody tr').nth(16).waitFor();
  await open(page, 'admin/jobs');
  await see(page.locator('tr', {hasText: '拆分分片'}), '已完成');
  await open(page, 'admin/alerts');
  await see(page, '备份逾期');
});

scenario(
  'an analyst has SQL and the reference, and sees no identity',
  {role: 'analyst', expected: /40[03]|422/},
  async (page) => {
    assert.deepEqual(await page.locator('.masthead nav a').allInnerTexts(), [
      '今日',
      '名册',
      '统计',
      'SQL',
      'API',
    ]);
    await see(page, '无权查看');
    const {patient, id_number, name} = await newVisit();
    await open(page, `patient/${patient}`);
    await see(page, '150/95');
    assert.doesNotMatch(
      await page.locator('main').innerText(),
      new RegExp(`${id_number}|${name}|新建随访`),
    );

    await open(page, 'sql');
    await press(page, '运行');
    await see(page.locator('table'), HOSPITAL);
    await press(page, '执行计划');
    await see(page.locator('table'), 'SCAN hypertension_followup');
    await page.getByLabel('SQL').fill('SELECT nothing FROM nowhere');
    await press(page, '运行');
    await page.getByRole('alert').waitFor();

    await open(page, 'api');
    const routes = await page
      .locator('details')
      .evaluateAll((all) => all.map((one) => (one.open = true)).length);
    await page.waitForFunction(
      (all) => document.querySelectorAll('details > .facts').length === all,
      routes,
    );
    await see(page, 'timeout_ms');
  },
);

scenario(
  'an idle tab signs out, and only the same token gets its form back',
  {role: null},
  async (page) => {
    await page.goto(`${server.origin}/#/new`);
    await signIn(page, tokens.clinic);
    await box(page, 'name').fill('张桂兰');
    for (const [role, name] of [
      ['admin', ''],
      ['clinic', '张桂兰'],
    ]) {
      await page.evaluate(() => sessionStorage.setItem('active', Date.now() - 31 * 60 * 1000));
      await page.keyboard.press('Shift');
      await see(page, '长时间未操作');
      assert.equal(await page.evaluate(() => sessionStorage.length), 0);
      await signIn(page, tokens[role]);
      assert.equal(await box(page, 'name').inputValue(), name);
    }
  },
);

scenario('every page fits a phone in English, with its inputs named', {}, async (page) => {
  const {id, patient} = await newVisit({medications: [DRUG]});
  await page.setViewportSize({width: 360, height: 740});
  await press(page, 'English');
  for (const place of [
    'today',
    'patients',
    'roster',
    'transfers',
    'enrol',
    `patient/${patient}`,
    `record/${id}`,
    `new/${patient}`,
    'dashboard',
    'dashboard/quality',
    'import',
    'sql',
    'admin',
    'admin/tokens',
    'admin/audit',
    'api',
  ]) {
    await open(page, place);
    const found = await page.evaluate(() => ({
      overflow: Math.max(0, document.documentElement.scrollWidth - innerWidth),
      failures: document.querySelectorAll('.notice.bad').length,
      chinese: /\p{Script=Han}/u.test(
        [...document.querySelectorAll('th, h2, main button, .label')]
          .map((e) => e.textContent)
          .join(),
      ),
      unnamed: [...document.querySelectorAll('input, select, textarea')].filter(
        (e) => !e.labels.length && !e.ariaLabel,
      ).length,
    }));
    assert.deepEqual(found, {overflow: 0, failures: 0, chinese: false, unnamed: 0}, place);
  }
});

describe('the console', () => {
  before(async () => {
    server = await startServer();
    browser = await startBrowser();
    // A zone far from the store's, so that a day taken from the browser's clock would show.
    context = await browser.newContext({timezoneId: 'Pacific/Pago_Pago'});
    const grant = async (json) => (await server.api('/v1/tokens', json)).token;
    tokens = {
      admin: server.token,
      clinic: await grant({role: 'clinic', hospital: HOSPITAL}),
      analyst: await grant({role: 'analyst'}),
    };
  });
  after(async () => {
    await browser?.close();
    await server?.stop();
  });
  for (const [name, run] of scenarios) it(name, run);
});
