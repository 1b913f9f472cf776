// The import page: settling refusals, keeping a preview, remembered mappings and undoing twins.
import assert from 'node:assert/strict';
import {it} from 'node:test';

import {HOSPITAL, idNumber, inTab, startBrowser, startServer} from './support.js';

const SHEET = `身份证号,日期,甲,舒张压,设备编号,测量状态
${idNumber(1)},05/03/2024 07:30,151,95,A1,
${idNumber(2)},06/03/2024 07:30,152,95,A1,
`;

const press = (page, name) => page.getByRole('button', {name, exact: true}).last().click();
const see = (page, text) => page.getByText(text).first().waitFor();
const toList = (page) => page.getByRole('link', {name: '返回', exact: true}).click();
const upload = (page, name) =>
  page.locator('[type=file]').setInputFiles({name, buffer: Buffer.from(SHEET), mimeType: ''});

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
  await page.getByLabel('甲').selectOption('systolic');
  await see(page, '无法确定年月日的顺序');
  await mend(page, '选择日期顺序', 'dmy');
  await see(page, '2024-03-05');

  await page.reload();
  await toList(page);
  await see(page, '尚未确认的预览');
  await page.getByRole('link', {name: '三月.csv'}).click();
  assert.equal(await page.getByLabel('甲').inputValue(), 'systolic');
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

it('a clerk settles a refused file, imports it twice and undoes both', async (test) => {
  const [server, browser] = await Promise.all([startServer(), startBrowser()]);
  test.after(() => Promise.all([browser.close(), server.stop()]));
  const pressures = async () =>
    (
      await server.api('/v1/records?item=bp_reading&systolic=151&from=2024-03-05&to=2024-03-05')
    ).records.map(({systolic}) => systolic);
  await inTab(await browser.newContext({locale: 'zh-CN'}), null, async (page) => {
    await page.goto(`${server.origin}/#/import`);
    await page.locator('[name=token]').fill(server.token);
    await page.keyboard.press('Enter');
    await settleAndImport(page);
    await importAgainAndUndoBoth(page, pressures);
  });
});
