int rule_self_test(void);

int main(void)
{
    return rule_self_test();
}
