// The import page: settling refusals, keeping a preview, remembered mappings, undoing twins,
// and the questions and previews of ledgers.
import assert from 'node:assert/strict';
import {after, before, it} from 'node:test';

import {HOSPITAL, idNumber, inTab, startBrowser, startServer} from './support.js';

const SHEET = `身份证号,日期,甲,舒张压,设备编号,测量状态
${idNumber(1)},05/03/2024 07:30,151,95,A1,
${idNumber(2)},06/03/2024 07:30,152,95,A1,
`;

const LEDGER = `姓名,身份证号,行政村,建档日期,第一季度 随访日期,第一季度 血压,第二季度 随访日期,第二季度 血压,处理,经手
王甲,${idNumber(3)},河湾村,2020-05-19,2024-02-01,168/100,2024-05-01,150/92,,甲组
王乙,${idNumber(4)},山前村,2021-06-01,2024-02-03,140/88,,,已删除,乙组
`;

const FLAGGED = `号码,随访日期,血压,有效标志
${idNumber(5)},2024-02-01,130/80,1
${idNumber(6)},2024-02-01,190/120,0
`;

let server, browser;

before(async () => ([server, browser] = await Promise.all([startServer(), startBrowser()])));
after(() => Promise.all([browser.close(), server.stop()]));

const press = (page, name) => page.getByRole('button', {name, exact: true}).last().click();
const see = (page, text) => page.getByText(text).first().waitFor();
const toList = (page) => page.getByRole('link', {name: '返回', exact: true}).click();
const upload = (page, name, text = SHEET) =>
  page.locator('[type=file]').setInputFiles({name, buffer: Buffer.from(text), mimeType: ''});

async function onImportPage(token, steps) {
  await inTab(await browser.newContext({locale: 'zh-CN'}), null, async (page) => {
    await page.goto(`${server.origin}/#/import`);
    await page.locator('[name=token]').fill(token);
    await page.keyboard.press('Enter');
    await steps(page);
  });
}

/** Follows a refusal's button to its control, and chooses there. */
async function mend(page, advice, value) {
  await page.getByRole('button', {name: advice}).first().click();
  assert.doesNotMatch(await page.locator('main').innerText(), /--[a-z]/);
  await page.locator('select:focus').selectOption(value);
}

async function settleAndImport(page) {
  await upload(page, '三月.csv');
  await see(page, '导入未能完成');
  await press(page, '这是家庭血压测量');
  await mend(page, '选择机构', HOSPITAL);
  await page.locator('[data-heading=甲]').selectOption('systolic');
  await see(page, '无法确定年月日的顺序');
  await mend(page, '选择日期顺序', 'dmy');
  await see(page, '2024-03-05');

  await page.reload();
  await toList(page);
  await see(page, '尚未确认的预览');
  await page.getByRole('link', {name: '三月.csv'}).click();
  assert.equal(await page.locator('[data-heading=甲]').inputValue(), 'systolic');
  assert.equal(await page.getByLabel('日期顺序').inputValue(), 'dmy');
  await press(page, '确认导入');
  await see(page, '已完成');
}

async function importAgainAndUndoBoth(page, pressures) {
  await toList(page);
  await upload(page, '副本.csv');
  await see(page, '这个文件以前导入过');
  await page.getByLabel('未写机构的行').selectOption(HOSPITAL);
  await see(page, '甲 → 收缩压');
  await press(page, '确认导入');
  await press(page, '撤销导入');
  await press(page, '撤销导入');
  await see(page, '另一次导入也包含它们');
  assert.deepEqual(await pressures(), [151]);

  await toList(page);
  await see(page, '记住的读取方式');
  await press(page, '不再沿用');
  await press(page, '不再沿用');
  await page.getByText('记住的读取方式').waitFor({state: 'detached'});
  await page.goBack();
  await page.getByRole('button', {name: '一并撤销'}).click();
  await page.locator('dialog').getByRole('button', {name: '一并撤销'}).click();
  await see(page, '作废 2 条');
  assert.deepEqual(await pressures(), []);
}

it('a clerk settles a refused file, imports it twice and undoes both', async () => {
  const pressures = async () =>
    (
      await server.api('/v1/records?item=bp_reading&systolic=151&from=2024-03-05&to=2024-03-05')
    ).records.map(({systolic}) => systolic);
  await onImportPage(server.token, async (page) => {
    await settleAndImport(page);
    await importAgainAndUndoBoth(page, pressures);
  });
});

async function previewLedger(page) {
  await upload(page, '台账.csv', LEDGER);
  await see(page, '无法识别“处理”列');
  assert.doesNotMatch(await page.getByRole('alert').innerText(), /[a-z]/);
  const offered = await page
    .getByLabel('经手')
    .evaluate((menu) => [...menu.options].map(({value}) => value));
  for (const name of ['enrolled_date', 'died_date', 'care_status', 'village', 'measure', 'remark'])
    assert.ok(offered.includes(name), name);

  await page.getByRole('button', {name: '标记属实'}).click();
  await see(page, '标为已删除 1 行');
  const added = page.getByRole('status').filter({hasText: '将新增 1 个村'});
  assert.match(await added.innerText(), /城关镇卫生院 \/ 河湾村/);
  const rows = await page.locator('.card:has-text("前几条记录") tbody tr').allInnerTexts();
  assert.equal(rows.length, 3);
  for (const record of [
    /王甲.*纳入管理.*2020-05-19.*城关镇卫生院 \/ 河湾村/s,
    /高血压随访.*2024-02-01.*收缩压 168.*舒张压 100.*经手: 甲组.*第 2 行“第一季度/s,
    /高血压随访.*2024-05-01.*收缩压 150.*舒张压 92.*第 2 行“第二季度/s,
  ])
    assert.ok(
      rows.some((row) => record.test(row)),
      `${record} in ${rows}`,
    );
}

async function answerAboutFlags(page) {
  await upload(page, '标志.csv', FLAGGED);
  await page.getByLabel('哪一列是“身份证号”').selectOption('号码');
  await page.getByRole('button', {name: '标记属实'}).click();
  await see(page, '收缩压 130');
  await see(page, '标为已删除 1 行');
  assert.equal(await page.getByText('收缩压 190').count(), 0);
}

it('a clerk answers questions about columns, and sees what a ledger becomes', async () => {
  const {token} = await server.api('/v1/tokens', {
    name: '文员',
    role: 'clinic',
    hospital: HOSPITAL,
  });
  await onImportPage(token, async (page) => {
    await previewLedger(page);
    await press(page, '确认导入');
    await see(page, '已完成');
    const {records} = await server.api(
      `/v1/records?hospital=${HOSPITAL}&from=2024-02-01&to=2024-05-01&item=hypertension_followup&limit=1000`,
    );
    const pressures = (serial) =>
      records
        .filter((record) => record.id_number === idNumber(serial))
        .map(({systolic}) => systolic)
        .sort();
    assert.deepEqual([pressures(3), pressures(4)], [[150, 168], []]);
    await toList(page);
    await answerAboutFlags(page);
  });
});
