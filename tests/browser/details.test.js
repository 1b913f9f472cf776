// Editing a patient's details on their page, and answering what is proposed.
import assert from 'node:assert/strict';
import {it} from 'node:test';

import {HOSPITAL, idNumber, inTab, startBrowser, startServer} from './support.js';

const MARKUP = '<img src=x onerror=alert(1)>';

it('edits details, refuses a stale edit, and answers proposals', async (test) => {
  const server = await startServer();
  const browser = await startBrowser();
  test.after(() => browser.close().then(server.stop));
  const send = (time, name, phone) =>
    server.api('/v1/records', {id_number: idNumber(1), hospital: HOSPITAL, time, name, phone});
  const {patient} = await send('2024-03-01', '王建国', '13800000001');
  await send('2024-04-01', '王建华', '13800000002');
  await send('2024-05-01', MARKUP);
  const details = () => server.api(`/v1/patients/${patient}/details`);

  await inTab(await browser.newContext(), /412/, async (page) => {
    const see = (text) => page.getByText(text).filter({visible: true}).first().waitFor();
    const button = (name) => page.getByRole('button', {name, exact: true});
    await page.goto(`${server.origin}/#/patient/${patient}`);
    await page.locator('[name=token]').fill(server.token);
    await page.keyboard.press('Enter');

    await see(MARKUP);
    await button('不采用').first().click();
    await page.waitForFunction(() => document.querySelectorAll('.notice.warn').length === 1);
    await button('确认采用').click();
    await page.locator('dialog').getByRole('button', {name: '确认采用'}).click();
    await page.getByRole('heading', {name: '王建华'}).waitFor();

    await button('修改联系方式').click();
    await page.locator('dialog [name=address]').fill('东村 12 号');
    await page.locator('dialog [name=reason]').fill('搬家');
    await fetch(`${server.origin}/v1/patients/${patient}`, {
      method: 'PATCH',
      headers: {Authorization: `Bearer ${server.token}`},
      body: JSON.stringify({phone: '13800000003'}),
    });
    await button('修改联系方式').last().click();
    await see('13800000003');
    await button('修改联系方式').last().click();
    await see('东村 12 号');
    const {name, phone, address, proposals} = await details();
    assert.deepEqual(
      [name, phone, address, proposals],
      ['王建华', '13800000003', '东村 12 号', []],
    );
    await page.getByText('联系方式的修改历史').click();
    await see('搬家');
  });
});
