// The tree of hospitals in the console: loading it, editing it and drilling down it.
import assert from 'node:assert/strict';
import {it} from 'node:test';

import {HOSPITAL, idNumber, inTab, startBrowser, startServer} from './support.js';

const SHEET = `乡镇,村,机构代码
城关镇卫生院,,${HOSPITAL}
,东村,470100002
,<b>西村</b>,
河东乡,东村,470100003
`;

const press = (page, name) => page.getByRole('button', {name, exact: true}).last().click();
const follow = (page, name) => page.locator('table').getByRole('link', {name, exact: true}).click();
const choose = (page, text) =>
  page
    .locator('[type=file]')
    .setInputFiles({name: 'a.csv', buffer: Buffer.from(text), mimeType: ''});

async function loadAndDrill(server, page) {
  await page.goto(`${server.origin}/#/admin/hospitals`);
  await page.locator('[name=token]').fill(server.token);
  await page.keyboard.press('Enter');
  await press(page, '导入机构表');
  await choose(page, '名称,上级\n北村,无此乡\n');
  await page.getByText('第 2 行').waitFor();
  await choose(page, SHEET);
  await page.getByText('将新增 2 个，调整上级 2 个').waitFor();
  await press(page, '确认导入');
  await page.locator('dialog').waitFor({state: 'detached'});

  await follow(page, '城关镇卫生院');
  await page.getByRole('row', {name: '<b>西村</b>'}).getByRole('button', {name: '编辑'}).click();
  await page.locator('[name=parent]').selectOption({label: '河东乡'});
  await page.locator('[name=closed]').fill('2099-01-31');
  await press(page, '保存机构');
  await page.locator('dialog').waitFor({state: 'detached'});
  const moved = await server.api(`/v1/hospitals/${encodeURIComponent(`${HOSPITAL}/<b>西村</b>`)}`);
  assert.deepEqual([moved.parent, moved.closed], ['河东乡', '2099-01-31']);

  const month = new Date(Date.now() - 45 * 86400000).toISOString().slice(0, 7);
  await server.api('/v1/records', {
    id_number: idNumber(1),
    hospital: HOSPITAL,
    time: `${month}-01`,
  });
  await page.evaluate((month) => (location.hash = `#/dashboard?month=${month}`), month);
  await page.locator('.tiles').waitFor();
  await follow(page, '城关镇卫生院');
  await page.getByRole('row', {name: '城关镇卫生院（本级）'}).waitFor();
  const {total} = await server.api(`/v1/reports/national?month=${month}&under=${HOSPITAL}`);
  await page.getByRole('row', {name: '合计'}).getByRole('link').first().click();
  await page.getByText(`${total.managed} 人`).waitFor();
  await page.goBack();
  await follow(page, '东村');
  await page.getByText('全部机构 › 城关镇卫生院 › 东村').waitFor();
}

it('an admin loads the tree, moves a village and drills down the dashboard', async (test) => {
  const [server, browser] = await Promise.all([startServer(), startBrowser()]);
  test.after(() => Promise.all([browser.close(), server.stop()]));
  const context = await browser.newContext({locale: 'zh-CN'});
  await inTab(context, /422/, (page) => loadAndDrill(server, page));
});
