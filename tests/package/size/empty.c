/* The program that the others are measured against. */
int main(void)
{
}
