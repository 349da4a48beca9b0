import pytest

from hotlens.binary.names import demangle, matches, short_name


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_Z13edit_distancePKciS0_i", "edit_distance(char const*, int, char const*, int)"),
        ("_Z3fooi.isra.0.cold", "foo(int)"),
        ("_ZL3fooi.__uniq.1234.llvm.99", "foo(int)"),
        ("work.constprop.0", "work"),
        ("_Z3fooi@plt", "foo(int)@plt"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("_ZN5words4main17h0123456789abcdefE", "words::main"),
        (
            "_ZN1a4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.1",
            "a::main::{{closure}}",
        ),
        ("_ZN30_$LT$a..B$u20$as$u20$c..Dd$GT$3fmt17h0123456789abcdefE", "<a::B as c::Dd>::fmt"),
        ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
        ("_Zinvalid", "_Zinvalid"),
        ("runtime.main", "runtime.main"),
        ("", ""),
    ],
)
def test_demangle(symbol, name):
    assert demangle(symbol) == name


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("void std::sort<int*, less<(1<2)>>(int*, int*)", "std::sort"),
        ("std::vector<int> const& a::B<int>::get<1>() const &", "a::B::get"),
        ("std::map<int, int>::operator[](int const&)", "std::map::operator[]"),
        ("bool operator< <int>(A<int>, A<int>)", "operator<"),
        ("bool operator<<int>(A<int>, A<int>)", "operator<"),
        ("std::ostream& operator<<<char>(std::ostream&, char)", "operator<<"),
        ("operator new[](unsigned long)", "operator new[]"),
        ("A::operator unsigned int() const", "A::operator unsigned int"),
        ("(anonymous namespace)::name[abi:cxx11](int)", "(anonymous namespace)::name"),
        ("f(int) const::'lambda'(int)::operator()(int) const", "f::'lambda'::operator()"),
        ("main::{lambda(int)#1}::operator()(int) const", "main::{lambda(int)#1}::operator()"),
        ("<a::B<T> as c::D>::fmt::{{closure}}", "<a::B as c::D>::fmt::{{closure}}"),
        ("core::ptr::drop_in_place::<alloc::string::String>", "core::ptr::drop_in_place"),
        ("core::num::<impl u32>::pow", "core::num::<impl u32>::pow"),
        ("f(int).cold+0x10", "f.cold+0x10"),
        *((name, name) for name in ("main", "main.(*T).Run", "(garbage collector)", "<module>")),
        *((name, name) for name in ("f.<locals>.g", "get size", "the operator table")),
    ],
)
def test_short_name(name, short):
    assert short_name(name) == short


def test_matches():
    name, symbol = "int a::Grid<int>::at<2>(char const*, int) const", "_ZN1a2at.isra.0"
    for query in (symbol, "_ZN1a2at", name, "at", "Grid::at", "a::Grid<int>::at<2>"):
        assert matches(query, name, symbol), query
    assert matches("a::Grid<int>::at<2>(char const *,int)", name)
    assert matches("f(int)", "ns::f(int)")
    for query in ("", "t", "Grid", "int", "b::Grid::at", "at<2>(int)", "const"):
        assert not matches(query, name, symbol), query
    assert not matches("size", "get size")
